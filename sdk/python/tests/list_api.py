"""Prints the package's public API, a fact to a line, for test/compat to compare with each release's list."""

import importlib
import inspect
import pkgutil
import re

import picketlock

# Callers get these from the package, so their constructors are not public.
NOT_CONSTRUCTED = {"AsyncLock", "Fence", "Lock"}


def describe_function(name, function):
    if inspect.iscoroutinefunction(function):
        yield f"{name} is async"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} needs only ({', '.join(required)})"
    for position, p in enumerate(parameters, 1):
        yield f"{name} takes {p.replace(annotation=p.empty)}"
        if p.kind <= p.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {p.name} as argument {position}"


def is_public(name):
    return not name.startswith("_") or name in {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


def describe_class(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("picketlock")]
    for base in cls.__mro__[1:-1]:
        if base.__name__ in picketlock.__all__ or base.__module__ == "builtins":
            yield f"{name} is a {base.__name__}"
    if inspect.isfunction(cls.__init__) and cls.__name__ not in NOT_CONSTRUCTED:
        yield from describe_function(name, cls.__init__)
    for base in own:
        assigned = re.findall(r"\bself\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base))
        for member in filter(is_public, [*vars(base), *inspect.get_annotations(base), *assigned]):
            value = getattr(cls, member, None)
            if inspect.isroutine(value):
                yield from describe_function(f"{name}.{member}", value)
            else:
                yield f"{name}.{member} is an attribute"


def describe_package():
    submodules = [f"picketlock.{m.name}" for m in pkgutil.iter_modules(picketlock.__path__) if is_public(m.name)]
    for module in map(importlib.import_module, ["picketlock", *submodules]):
        for export in module.__all__:
            name, value = f"{module.__name__}.{export}", getattr(module, export)
            yield name
            if inspect.isclass(value):
                yield from describe_class(name, value)
            elif inspect.isfunction(value) and module.__name__ != "picketlock.pytest_plugin":  # not a fixture
                yield from describe_function(name, value)


if __name__ == "__main__":
    print(*describe_package(), sep="\n")
