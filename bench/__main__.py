"""The command line: ./dev bench [SUITE] [OPTIONS]."""

import argparse
import json
import sys

from bench.actuation.sharing import SUITE as SHARING
from bench.actuation.waking import SUITE as WAKING
from bench.adapters.run import SUITE as ADAPTERS
from bench.capacity.claims import SUITE as CLAIMS
from bench.capacity.price import SUITE as PLAN_PRICE
from bench.capacity.speed import SUITE as PLAN_SPEED
from bench.evaluation.live import SUITE as SPARE
from bench.evaluation.queued import SUITE as EVALUATION
from bench.faults.run import SUITE as FAULTS
from bench.gateway.run import SUITE as GATEWAY
from bench.picker.run import SUITE as PICKER
from bench.processes import describe_machine
from bench.routing.run import SUITE as ROUTING
from bench.scale.size import SUITE as SCALE
from bench.scale.soak import SUITE as SOAK
from bench.suite import BenchError

_ALL = [
    GATEWAY,
    PICKER,
    ROUTING,
    ADAPTERS,
    PLAN_SPEED,
    PLAN_PRICE,
    CLAIMS,
    WAKING,
    SHARING,
    EVALUATION,
    SPARE,
    FAULTS,
    SCALE,
    SOAK,
]
SUITES = {suite.name: suite for suite in _ALL}


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench")
    suites = parser.add_subparsers(dest="suite", required=True)
    for suite in SUITES.values():
        options = suites.add_parser(
            suite.name,
            description=suite.method,
            epilog=f"Suites: {', '.join(SUITES)}. The default is {GATEWAY.name}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        options.add_argument("-o", "--output", choices=["markdown", "json"], default="markdown")
        suite.add_options(options)
    names_suite = bool(words) and not words[0].startswith("-")
    return parser.parse_args(words if names_suite else [GATEWAY.name, *words])


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    try:
        report = SUITES[arguments.suite].run(arguments)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if arguments.output == "json":
        print(json.dumps({"machine": describe_machine(), **report.data}, indent=2))
    else:
        print(f"Measured on {describe_machine()}.\n\n{report.markdown}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
