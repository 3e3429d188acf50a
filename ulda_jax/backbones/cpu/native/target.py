"""What this processor's vectors are like, and machine code for it."""

from functools import cache
from typing import NamedTuple

import llvmlite
from llvmlite import binding


class Processor(NamedTuple):
    lanes: int  # of float32 in a vector
    registers: int
    pairs: bool  # whether one instruction multiplies int16 and adds the products in pairs

    @property
    def panel(self) -> int:
        """How many columns of a product are summed at once: two vectors."""
        return 2 * self.lanes

    @property
    def rows(self) -> int:
        """And how many rows, which leaves a quarter of the registers for the factors."""
        return self.registers * 3 // 8


@cache
def processor() -> Processor:
    features = binding.get_host_cpu_features()
    if features.get("avx512bw"):
        return Processor(lanes=16, registers=32, pairs=True)
    if features.get("avx"):
        return Processor(lanes=8, registers=16, pairs=bool(features.get("avx2")))
    return Processor(lanes=4, registers=16 if features.get("sse2") else 32, pairs=False)


@cache
def description() -> tuple[str, str, str, str]:
    """What machine code depends on: the system, the processor, its features and the compiler."""
    cpu = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), *cpu, llvmlite.__version__


def _machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    system, name, features, _ = description()
    return binding.Target.from_triple(system).create_target_machine(name, features, jit=True)


def compiled(source: str) -> bytes:
    """An object file, from LLVM's text."""
    machine, module = _machine(), binding.parse_assembly(source, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # A kernel is already in the order that it should run in, so these only tidy it.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return machine.emit_object(module)


def address_of(function: str, object_file: bytes) -> int:
    """Load it. The code is never freed, since XLA may call it until the very end."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    address = engine.get_function_address(function)
    engine.detach()
    return address
