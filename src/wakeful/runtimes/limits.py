"""The choices that only the built-in runtime's sandbox can honour."""

from wakeful.domain.flags import flag
from wakeful.domain.spec import SANDBOX_CHOICES, TaskSpec
from wakeful.errors import WakefulError


def refuse_sandbox_choices(spec: TaskSpec) -> None:
    for name in () if spec.has_confined_script else SANDBOX_CHOICES:
        if getattr(spec, name) != TaskSpec.model_fields[name].default:
            raise WakefulError(
                "runtime_unsupported",
                f"The runtime {spec.runtime} cannot honour {flag(name)}: it does not run in "
                "Wakeful's sandbox. Leave that out, or choose --runtime builtin.",
            )
