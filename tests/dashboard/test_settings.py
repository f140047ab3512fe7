import json
import os
import subprocess
import sys

GIVEN = {
    "BERTH_SECRET_KEY": "$2b$12$HOME",
    "BERTH_POLICY_FILE": "$HOME",
    "BERTH_ALLOWED_HOSTS": "$HOME, berth.example,",
    "DATABASE_URL": "postgres://berth:$HOME@127.0.0.1/berth",
}
READ = """
import json
from dashboard.settings import *
print(json.dumps([SECRET_KEY, BERTH_POLICY_FILE, ALLOWED_HOSTS[3:], DATABASES["default"]["PASSWORD"]]))
"""


def test_a_value_that_starts_with_a_dollar_sign_is_taken_as_written():
    read = json.loads(subprocess.check_output([sys.executable, "-c", READ], env=os.environ | GIVEN))
    assert read == ["$2b$12$HOME", "$HOME", ["$HOME", "berth.example"], "$HOME"]
