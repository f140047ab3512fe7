import pytest

from dashboard.data_folder import DataFolder
from dashboard.owner import DEMO, DataOwner
from scheduler_core.errors import BadInput

PROD = DataOwner("cluster", "https://prod", "uid-1")


@pytest.fixture
def folder(tmp_path):
    folder = DataFolder(tmp_path)
    folder.claim(PROD)
    return folder


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (DEMO, "for the demo: it belongs to the cluster at https://prod"),
        (DataOwner("dump", "/dump.yaml"), "for the dump /dump.yaml"),
        (DataOwner("cluster", "https://staging"), "for the cluster at https://staging"),
        (DataOwner("cluster", "https://prod", "uid-2"), "it belongs to an earlier cluster at that address"),
    ],
)
def test_a_folder_refuses_another_cluster(folder, other, said):
    with pytest.raises(BadInput, match=said):
        folder.claim(other)


def test_a_cluster_keeps_its_folder_when_it_moves_and_while_it_is_down(folder):
    folder.claim(PROD._replace(address="https://tunnel"))
    folder.claim(DataOwner("cluster", "https://tunnel"))

    with pytest.raises(BadInput):
        folder.claim(DataOwner("cluster", "https://tunnel", "uid-2"))


def test_each_cluster_has_a_default_folder_of_its_own():
    owners = [DEMO, PROD, DataOwner("cluster", "https://staging"), DataOwner("dump", "/dump.yaml")]

    assert len({DataFolder.current(owner).path for owner in owners}) == 4
    assert DataFolder.current(PROD._replace(uid=None)) == DataFolder.current(PROD)


def test_each_folder_gets_its_own_secret_key_and_keeps_it(tmp_path):
    one, other = DataFolder(tmp_path / "one"), DataFolder(tmp_path / "other")
    one.create()
    key = one.secret_key
    one.create()
    other.create()

    assert one.secret_key == key != other.secret_key
