"""Answer HTTP requests with a trained model.

POST /run takes a JSON object from each input series to a list of examples. An example is a list of
tokens, used as it is, or a string, which is split as a line of the training data would be. The
reply has a list for each output series, and the duration. There is no authentication.

example:
  monkeyrun serve runs/g2p &
  curl localhost:5000/run --json '{"letters": ["monkey"]}'
"""

import argparse
import logging

from monkeyrun.cli import _flags
from monkeyrun.errors import UserError, import_extra

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="by default, this machine alone")
    parser.add_argument(
        "--port", type=int, default=5000, help="by default 5000; 0 for any free one"
    )
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.experiment.service import MAX_REQUEST_BYTES, Service, web_application

    waitress = import_extra("waitress", "serve")
    stored = _flags.stored_model(arguments)
    application = web_application(Service(stored, _flags.machine_for(arguments, stored)))
    address = {"host": arguments.host, "port": arguments.port}
    try:  # waitress reads a body before the application can refuse it, so it has a limit too
        server = waitress.create_server(
            application, **address, max_request_body_size=8 * MAX_REQUEST_BYTES
        )
    except (OSError, ValueError, OverflowError) as error:
        cause = f"cannot listen on {arguments.host}:{arguments.port}: {error}"
        raise UserError(cause, "choose another --port or --host") from None
    port = getattr(server, "effective_port", arguments.port)
    log.info("serving on http://%s:%s/run", arguments.host, port)
    server.run()
