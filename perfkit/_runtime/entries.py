"""From a jitted function to object code that C and Python can call. This loads Numba."""

from typing import Any

from llvmlite import binding, ir
from numba.core import config, types
from numba.core.compiler_lock import global_compiler_lock

from perfkit._machine.locks import held_across_fork
from perfkit._runtime import compiler, kinds, target
from perfkit._runtime.compiler import Compiled as Compiled
from perfkit._runtime.linker import LLVM_LOCK, PYTHON_FUNCTIONS
from perfkit._runtime.vectors import ADDRESS, call_function, emitting_to

_TYPES = {"int": types.int64, "float": types.float64, "object": kinds.ObjectType()}
_WORD, _DOUBLE = ir.IntType(64), ir.DoubleType()

compiler.before_compiling.append(kinds.declare_traced)
held_across_fork.insert(held_across_fork.index(LLVM_LOCK), global_compiler_lock)


def object_code(dispatcher: Compiled, name: str, arguments: str) -> bytes:
    """It defines the C function `name`, and `name_python` with the signature of a builtin."""
    with global_compiler_lock:
        given = tuple(_TYPES[each] for each in arguments.split())
        dispatcher.compile(given)
        compiled, machine = dispatcher.overloads[given], target.new_machine()
        wrappers = compiler.context.create_module(name)
        _for_python(_for_c(wrappers, name, compiled.fndesc), f"{name}_python")
        module = binding.parse_assembly(str(wrappers))
        module.link_in(compiled.library._get_module_for_linking(), preserve=True)
        for each in (*module.functions, *module.global_variables):
            if not (each.is_declaration or each.name in (name, f"{name}_python")):
                each.linkage = "internal"
        options = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization, options.slp_vectorization = True, False
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


def _for_c(module: Any, name: str, described: Any) -> Any:
    """Nothing in a kernel raises, so Numba's status is dropped."""
    context, result, given = compiler.context, described.restype, described.argtypes
    inner = context.call_conv.get_function_type(result, given)
    returned = _DOUBLE if isinstance(result, types.Float) else _WORD
    returned = ir.VoidType() if result == types.none else returned
    function = ir.Function(
        module, ir.FunctionType(returned, map(context.get_value_type, given)), name
    )
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    callee = ir.Function(module, inner, described.llvm_func_name)
    _, value = context.call_conv.call_function(builder, callee, result, given, function.args)
    if result == types.none:
        builder.ret_void()
    else:
        builder.ret(
            context.cast(builder, value, result, _TYPES["int" if returned == _WORD else "float"])
        )
    return function


def _for_python(callee: Any, name: str) -> None:
    """`(None, arguments, count)`. An object is passed as it is, and a number is read from one."""
    signature = ir.FunctionType(ADDRESS, [ADDRESS, ADDRESS.as_pointer(), _WORD])
    function = ir.Function(callee.module, signature, name)
    (none, given, count), builder = function.args, ir.IRBuilder(function.append_basic_block())

    def python(name: str, returned: Any, *arguments: Any) -> Any:
        with emitting_to(builder):
            return call_function(PYTHON_FUNCTIONS[name], returned, *arguments)

    with builder.if_then(builder.icmp_signed("!=", count, _WORD(len(callee.args))), likely=False):
        python("PyErr_BadArgument", ir.IntType(32))
        builder.ret(ADDRESS(None))
    values = []
    for place, parameter in enumerate(callee.args):
        value = builder.load(builder.gep(given, [_WORD(place)]))
        if parameter.type in (_WORD, _DOUBLE):
            reader = "PyLong_AsLongLong" if parameter.type == _WORD else "PyFloat_AsDouble"
            value = python(reader, parameter.type, value)
        values.append(value)
    has_failed = builder.icmp_unsigned("!=", python("PyErr_Occurred", ADDRESS), ADDRESS(None))
    with builder.if_then(has_failed, likely=False):
        builder.ret(ADDRESS(None))
    result = builder.call(callee, values)
    if result.type in (_WORD, _DOUBLE):
        maker = "PyLong_FromLongLong" if result.type == _WORD else "PyFloat_FromDouble"
        builder.ret(python(maker, ADDRESS, result))
    else:
        builder.ret(python("Py_XNewRef", ADDRESS, none))
