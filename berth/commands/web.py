"""Serves the dashboard, the admin and the API. Any number may share one database and one broker."""

import logging

import django

from berth.arguments import Parser
from berth.processes.listening import address_of, allow_host, listen
from berth.processes.startup import exit_on_sigterm, require_production_settings
from berth.processes.web import serve

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> int:
    parser = Parser("web", __doc__)
    parser.add_host()
    parser.add_port()
    arguments = parser.parse_args(argv)
    require_production_settings("web")
    exit_on_sigterm()
    listener = listen(arguments.host, arguments.port)
    allow_host(arguments.host)
    django.setup()
    logger.info("Berth is at %s", address_of(listener))
    serve(listener)
    return 0
