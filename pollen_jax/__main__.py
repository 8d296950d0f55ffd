"""The program's entry. It loads nothing slow before Ctrl-C is taken care of."""

import signal
import sys

from pollen_jax import signals


def main() -> None:
    signals.insist_on_interrupts()
    try:
        from pollen_jax import cli

        cli.main()
    except BaseException as error:
        if not signals.was_interrupted(error):
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
