"""A real port of a tiny function, so that a job needs all that a user's port would."""

from ports import registry
from ports.bundle import standalone
from ports.facts import Call, Region, RegionFacts, Value
from ports.source.project import Project
from workbench.doctor.environment import Environment
from workbench.guest.messages import doctor as messages
from workbench.guest.messages.wire import Request

SOURCE = "def twice(x):\n    x *= 2\n    return x.max()\n"


def port_job(library: str, environment: Environment) -> Request[str]:
    given = Value("array", "numpy.ndarray", "float32", (4,), (4,))
    facts = RegionFacts(
        Region("sample.py", "twice", 1, 3, inputs=("x",)),
        (Call({"x": given}),),
        versions={"numpy": environment.distributions.get("numpy", "")},
    )
    port = registry.generate(library, Project({"sample.py": SOURCE}.get), facts)
    return messages.try_port(standalone(port.body), port.entry)
