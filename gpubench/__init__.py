"""The `gpubench` command and `%load_ext gpubench`. There is no public Python API."""


def load_ipython_extension(shell: object) -> None:
    from workbench.cli.magic import register

    register(shell)
