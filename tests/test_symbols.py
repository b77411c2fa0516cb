"""Debug info in the forms that compilers and packagers leave it in. Each test builds its own program."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.debugger import number
from harness.paths import FIXTURES, ONEAPI
from harness.programs import Program, kernel, require_oneapi

SOURCES = FIXTURES / "symbols"
OBJECTS = FIXTURES / "host" / "objects.cpp"
every_c_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang-15"])
every_cpp_compiler = pytest.mark.parametrize("compiler", ["g++", "clang++-15"])


def tool(folder: Path, *command: object) -> None:
    subprocess.run([str(word) for word in command], cwd=folder, check=True)


def build(folder: Path, compiler: str, source: Path, *options: str) -> Program:
    tool(folder, compiler, "-g", source, "-o", "program", *options)
    return Program(source.stem, folder / "program", (source, SOURCES / "library.c"))


def storage(folder: Path, compiler: str, *options: str) -> Program:
    tool(folder, compiler, "-g", "-shared", "-fPIC", *options, SOURCES / "library.c", "-o", "libstorage.so")
    return build(folder, compiler, SOURCES / "storage.c", "-pthread", "-L.", "-lstorage", f"-Wl,-rpath,{folder}")


@every_c_compiler
def test_variable_length_arrays_have_their_lengths(dap, tmp_path, compiler):
    dap.run_to(storage(tmp_path, compiler), "filled")
    found = dap.scope()
    assert list(found) == ["rows", "columns", "grid", "line", "second"]
    assert dap.elements(found["line"]) == [10, 11, 12]
    assert [dap.elements(row) for row in dap.children(found["grid"]).values()] == [[0, 1, 2], [10, 11, 12]]
    dap.expect({"grid[1][2]": 12, "sizeof grid": 24, "(*second)[1]": 11})


@every_c_compiler
@pytest.mark.parametrize("option", ["-ftls-model=global-dynamic", "-ftls-model=initial-exec", "-gsplit-dwarf"])
def test_thread_locals_and_copied_globals_are_the_ones_in_use(dap, tmp_path, compiler, option):
    dap.run_to(storage(tmp_path, compiler, option), "library")
    dap.expect({"own": 11, "lent": 110, "exported": 77})
    main = dap.thread
    dap.resume()
    dap.expect({"own": 22, "lent": 220})
    dap.expect({"own": 11, "lent": 110}, thread=main)


@pytest.mark.parametrize("options", ["-O0", "-O0 -fno-asynchronous-unwind-tables -fomit-frame-pointer"])
def test_a_stack_goes_on_through_a_signal_handler_on_its_own_stack(dap, tmp_path, options):
    program = build(tmp_path, "gcc", SOURCES / "stacks.c", *options.split()).with_args("signal")
    dap.run_to(program, "handler")
    assert dap.where() == "trap"
    dap.resume()
    names = dap.functions()
    depth = names.index("interrupted")
    assert (names[0], names[depth + 1], dap.where(depth)) == ("handler", "main", "trap")
    dap.expect({"kept": 42, "depth": 6}, depth)


def test_a_call_through_a_null_pointer_has_its_caller(dap, tmp_path):
    assert dap.run_to(build(tmp_path, "gcc", SOURCES / "stacks.c").with_args("wild"))["reason"] == "exception"
    assert dap.where(1) == "wild"
    dap.expect({"numbers[2]": 2}, 1)


def test_a_stack_goes_on_through_the_vdso_and_the_c_library(dap, tmp_path):
    dap.run_to(build(tmp_path, "gcc", SOURCES / "stacks.c").with_args("vdso"), "clock", "compare")
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "__vdso_clock_gettime"}])
    for caller in ("clock", "sort"):
        dap.resume()
        depth = dap.functions().index("main")
        assert (depth > 1, dap.where(depth), dap.value("count", depth)) == (True, caller, 2)


@every_cpp_compiler
def test_a_line_stops_before_the_inlined_call_that_starts_it(dap, tmp_path, compiler):
    dap.run_to(build(tmp_path, compiler, SOURCES / "inlined.cpp"), "only-call", "first-call")
    assert (dap.where(), dap.value("ticks")) == ("only-call", 0)
    dap.resume()
    assert (dap.where(), dap.value("ticks")) == ("first-call", 2)
    assert dap.continue_to_exit() == 0


@every_cpp_compiler
def test_a_function_breakpoint_catches_each_inlined_call(dap, tmp_path, compiler):
    dap.launch(build(tmp_path, compiler, SOURCES / "inlined.cpp"))
    dap.request("setFunctionBreakpoints", breakpoints=[{"name": "tick"}])
    for ticks, callers in enumerate([["tick_twice", "outer::work"]] * 2 + [["outer::work", "main"]]):
        dap.resume() if ticks else dap.run()
        assert (dap.functions()[:3], dap.value("ticks")) == (["tick", *callers], ticks)
    assert dap.continue_to_exit() == 0


@every_cpp_compiler
def test_a_line_slides_only_within_its_function(dap, tmp_path, compiler):
    program = build(tmp_path, compiler, SOURCES / "inlined.cpp")
    dap.run_to(program, "work")
    assert dap.break_at("blank")["line"] == program.line("first-call")
    assert not dap.break_at("between")["verified"]


@every_cpp_compiler
def test_names_mean_what_they_mean_in_the_function(dap, tmp_path, compiler):
    dap.run_to(build(tmp_path, compiler, SOURCES / "inlined.cpp"), "done")
    dap.expect({"level": 2, "::level": 1, "branch.value": 8, "Branch::limit": -3, "(int)Branch::minus": -1})
    dap.expect({"level": 1, "outer::level": 2}, 1)
    assert dap.text("branch.sign").endswith("minus")


@pytest.mark.parametrize(
    ("compiler", "options"),
    [
        ("g++", "-gz"),
        ("g++", "-gdwarf64"),
        ("g++", "-gdwarf-4 -fdebug-types-section"),
        ("g++", "-gdwarf-5 -fdebug-types-section"),
        ("g++", "-flto"),
        ("g++", "-gsplit-dwarf"),
        ("g++", "-gdwarf-4 -gsplit-dwarf"),
        ("clang++-15", "-fstandalone-debug -gsplit-dwarf"),
        ("g++", "-ffunction-sections -Wl,--gc-sections"),
        ("clang++-15", "-fstandalone-debug -fdebug-types-section"),
    ],
)
def test_other_layouts_of_dwarf(dap, tmp_path, compiler, options):
    dap.run_to(build(tmp_path, compiler, OBJECTS, *options.split()), "ready", "lambda")
    dap.expect({"square.side": 6, "shape->id": 17, "numbers[2]": 15, "shapes::made": 1, "sizeof(shapes::Square)": 16})
    assert dap.scope()["square"]["type"] == "shapes::Square"
    dap.resume()
    dap.expect({"step": 5, "number": 10})


def test_split_units_are_found_in_a_package_and_missed_aloud(new_debugger, tmp_path):
    program = build(tmp_path, "g++", OBJECTS, "-gdwarf-4", "-gsplit-dwarf")
    (unit,) = tmp_path.glob("*.dwo")
    tool(tmp_path, "dwp", unit, "-o", "program.dwp")
    unit.unlink()
    dap = new_debugger()
    dap.run_to(program, "method")
    assert dap.value("side") == 6

    (tmp_path / "program.dwp").unlink()
    dap = new_debugger()
    dap.run_to(program, "method")
    assert dap.functions()[:2] == ["shapes::Square::area", "main"]
    dap.until(lambda: f"{unit.name} is missing" in dap.console(), "the warning")


@every_c_compiler
@pytest.mark.parametrize("version", [4, 5])
def test_an_overwritten_argument_is_found_in_the_caller_unless_a_tail_call_came_between(
    dap, tmp_path, compiler, version
):
    dap.run_to(build(tmp_path, compiler, SOURCES / "entry_values.c", "-O2", f"-gdwarf-{version}"), "late")
    assert dap.locals()["given"] == "41"
    dap.resume()
    assert dap.locals()["given"] == "<optimized out>"


def test_a_source_that_is_newer_than_its_program_is_reported(dap, tmp_path):
    source = Path(shutil.copy(SOURCES / "inlined.cpp", tmp_path))
    program = build(tmp_path, "g++", source)
    os.utime(source, (0, program.path.stat().st_mtime + 60))
    dap.run_to(program, "done")
    dap.until(lambda: f"{source} has changed" in dap.console(), "the warning")


def move_debug_info(folder: Path) -> None:
    tool(folder, "objcopy", "--only-keep-debug", "--compress-debug-sections", "program", "program.debug")
    tool(folder, "objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", "program")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_separate_debug_file_is_used_only_for_its_own_build(new_debugger, tmp_path, build_id):
    program = build(tmp_path, "g++", OBJECTS, f"-Wl,--build-id={build_id}")
    move_debug_info(tmp_path)
    dap = new_debugger()
    dap.run_to(program, "method")
    assert (dap.functions()[:2], dap.value("side")) == (["shapes::Square::area", "main"], 6)

    (tmp_path / "other").mkdir()
    build(tmp_path / "other", "g++", OBJECTS, "-O1", f"-Wl,--build-id={build_id}")
    move_debug_info(tmp_path / "other")
    (tmp_path / "other" / "program.debug").replace(tmp_path / "program.debug")
    dap = new_debugger()
    dap.launch(program)
    dap.break_at("method")
    assert dap.run_to_exit() == 0
    assert "another build" in dap.console()


def spirv(folder: Path, source: Path, level: str, version: str) -> Path:
    """Uses Intel's translator, which writes each set of debug instructions, and takes optimised code."""
    require_oneapi()
    options = ["-cl-std=CL2.0", "-target", "spir64", "-g", level, "-fno-unroll-loops", "-emit-llvm", "-c"]
    tool(folder, "clang-15", *options, source, "-o", "kernel.bc")
    options = [f"--spirv-debug-info-version={version}", "--spirv-ext=+SPV_KHR_non_semantic_info"]
    tool(folder, ONEAPI / "bin" / "compiler" / "llvm-spirv", *options, "kernel.bc", "-o", "kernel.spv")
    return folder / "kernel.spv"


def test_in_optimised_spirv_a_value_is_right_or_says_why_it_is_missing(dap, tmp_path):
    source = SOURCES / "optimised.cl"
    module = spirv(tmp_path, source, "-O2", "nonsemantic-shader-200")
    dap.run_to(kernel(source, "optimised").with_args(module, "optimised", 16, 16, "int:16=0", "int:16"), "turn")
    lanes, had = range(16), set()
    for turn in range(2):
        right = {
            "id": list(lanes),
            "turn": [turn] * 16,
            "total": [(turn + 1) * 3 * lane + turn for lane in lanes],
            "chosen": [5 * lane + 2 if lane % 2 else 100 for lane in lanes],
            "pair.low": [lane + 1 for lane in lanes],
            "pair.high": [5 * lane for lane in lanes],
        }
        for name, values in right.items():
            shown = dap.lanes(name)
            assert [
                want if text.startswith("<") else number(text) for text, want in zip(shown, values, strict=True)
            ] == values, name
            had |= set() if shown[0].startswith("<") else {name}
        if turn == 0:
            dap.resume()
    assert {"id", "turn", "total", "chosen"} <= had


@pytest.mark.parametrize("version", ["legacy", "ocl-100", "nonsemantic-shader-100", "nonsemantic-shader-200"])
def test_each_set_of_spirv_debug_instructions(dap, tmp_path, version):
    source = FIXTURES / "kernels" / "types.cl"
    module = spirv(tmp_path, source, "-O0", version)
    dap.run_to(kernel(source, "types").with_args(module, "types", 16, 16, "float:16=0", "float:16"), "types")
    dap.command("/lane 5")
    dap.expect({"id": 5, "tiny": -5, "triple.z": 15, "shape.sides[2]": 5, "table[1][2]": 25, "corner->y": 1.5})
    dap.expect({"primes[3]": 7, "sizeof table": 24, "*mine": 5})
    assert (dap.text("colour"), dap.scope()["in"]["type"]) == ("blue", "global const float *")


def test_a_caller_keeps_values_in_scratch_registers_that_its_callee_spares(dap, tmp_path):
    dap.run_to(build(tmp_path, "gcc", SOURCES / "scratch.c", "-O2"), "spare")
    dap.expect({"tripled": 6, "halved": 2.5}, depth=1)
    assert dap.text("$rax", 1) == "<not saved in this frame>"


def test_an_overwritten_float_argument_is_found_in_the_caller(dap, tmp_path):
    dap.run_to(build(tmp_path, "gcc", SOURCES / "scratch.c", "-O2"), "clobber")
    dap.expect({"given": 1.25}, depth=1)
