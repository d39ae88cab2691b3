"""A quicker way through Numba's compiler, for a loop that is made of a hundred small functions.

Numba optimises each function and makes machine code of it, and does so again within each of its callers.
Here that happens once, for the whole of a function that Python calls.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, types

_Library: Any = codegen.JITCodeLibrary
_Compiler: Any = compiler.CompilerBase
_PASSES: Any = compiler.DefaultPassBuilder

# These serve array expressions, closures and unrolled tuples, of which the loop has none.
_NEEDLESS_PASSES = (
    "InlineClosureLikes",
    "InlineOverloads",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "NopythonRewrites",
    "WithLifting",
)


class _Whole(_Library):  # type: ignore[misc]
    """The code of an entry point. It counts no references, so it skips the passes that prune the counting."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(_Whole):
    """The code of a function that only compiled code calls, which is kept as it was written."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class EntryCompiler(_Compiler):  # type: ignore[misc]
    """Compiles a function that Python calls, with all that it calls in turn."""

    library_type = _Whole

    def define_pipelines(self) -> list[Any]:
        """Returns Numba's usual passes, less the needless ones."""
        self.state.library = self.library_type(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        pipeline = _PASSES.define_nopython_pipeline(self.state)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].__name__ not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class PartCompiler(EntryCompiler):
    """Prepares a function for its compiled callers. Python cannot call the result."""

    library_type = _Part


def once_for_all_constants(function: Any) -> Any:
    """Keeps Numba from compiling a function again for each constant that it is passed."""
    if template_of := getattr(function, "get_call_template", None):  # there is none with the JIT off
        function.get_call_template = lambda kinds, named: template_of([*map(types.unliteral, kinds)], named)
    return function
