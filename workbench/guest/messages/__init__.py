"""All that passes between the workbench and the guest, typed for both.

There is a file for each subject, so that a hook in the user's own run loads only its few. A request
is declared once, as a signature:

    @remote("timing.stopwatch")                  # the guest module that answers it
    def input_size(index: int) -> InputSize: ...

The workbench writes `worker.ask(input_size(3), timeout_s)`, and the guest puts
`@input_size.handler` on its function. mypy holds both to the signature.
"""
