"""The `retinue` command. It is ready for Ctrl-C before the command line is imported."""

from retinue.interruption import run_interruptibly


def main() -> None:
    run_interruptibly(_command_line)


def _command_line() -> None:
    from retinue import cli

    cli.main()


if __name__ == "__main__":
    main()
