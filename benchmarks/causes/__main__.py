"""Runs `locate` and `shrink` on real bugs that are buried in realistic programs.

python benchmarks/causes FOLDER --python-2.6.0 PYTHON [--only NAME ...] [--steps locate shrink rivals]

What FOLDER already holds is not measured again. `rivals` needs shrinkray on the PATH.
"""

import argparse
import json
import re
import shutil
import statistics
from pathlib import Path

import rivals
from buried import ON_2_6_0, PROGRAMS, Program, lines_of_code


def locate(program, folder):
    output, seconds = program.torchcase("locate", program.cell)
    (folder / f"{program.name}.locate.txt").write_text(output)
    named = re.search(r"^(?:suspected )?operator: .*\n  (\S+:\d+): ", output, re.MULTILINE)
    return {
        "in_operator": bool(program.lines_at_fault),
        "named": named[1] if named else "",
        "right": bool(named) and named[1] in program.lines_at_fault,
        "confirmed": "\nconfirmed: " in output,
        "seconds": seconds,
    }


def shrink(program, folder):
    result = folder / "shrunk" / f"{program.name}.py"
    output, seconds = program.torchcase("shrink", program.cell, "-o", str(result), "--force")
    (folder / f"{program.name}.shrink.txt").write_text(output)
    if not result.exists():
        return {
            "same": False,
            "lines": 10_000,
            "seconds": seconds,
            "form": "none",
            "stage": "",
            "inductor": False,
        }
    wanted = program.findings(program.target)[0]
    # Where the library cannot be imported.
    alone = Program(result, program.interpreter)
    return {
        "same": wanted in alone.findings(result.name),
        "lines": lines_of_code(result.read_text()),
        "seconds": seconds,
        "form": "script" if "# script = true" in result.read_text() else "declared",
        "stage": wanted[3],
        "inductor": program.mode == "compile.inductor" or wanted[3] == "inductor",
    }


STEPS = {"locate": locate, "shrink": shrink, "rivals": rivals.measure}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python-2.6.0", dest="older", required=True)
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=["locate", "shrink"])
    options = parser.parse_args()
    folder = options.folder.resolve()
    shutil.copytree(PROGRAMS, folder / "programs", dirs_exist_ok=True)
    for project in (folder / "programs", folder / "shrunk"):
        project.mkdir(exist_ok=True)
        (project / "pyproject.toml").touch()
    measured = {step: {} for step in STEPS}
    for path in sorted((folder / "programs").glob("*.py")):
        program = Program(path, ("--python", options.older) if path.stem in ON_2_6_0 else ())
        for step, measure in STEPS.items():
            kept = folder / f"{program.name}.{step}.json"
            if (
                step in options.steps
                and program.name in (options.only or [program.name])
                and not kept.exists()
            ):
                kept.write_text(json.dumps(measure(program, folder)))
                print(program.name, step, kept.read_text(), flush=True)
            if kept.exists():
                measured[step][program.name] = json.loads(kept.read_text())
    report(**measured)


def report(locate, shrink, rivals):
    print("\n| Program | Stage | Same finding | Lines | Form | Seconds |\n|---|---|---|---|---|---|")
    for name, one in shrink.items():
        print(
            f"| {name} | {one['stage']} | {one['same']} | {one['lines']} | {one['form']} | {one['seconds']:.0f} |"
        )
    for label, wanted in (("all", (False, True)), ("without Inductor", (False,)), ("with Inductor", (True,))):
        if rows := [one for one in shrink.values() if one["inductor"] in wanted]:
            lines, seconds = ([one[key] for one in rows] for key in ("lines", "seconds"))
            print(
                f"{label}: {len(rows)} programs, median {statistics.median(lines)} lines (at most {max(lines)}) "
                f"in {statistics.median(seconds):.0f} s (at most {max(seconds):.0f})"
            )
    if locate:
        in_operator = [one for one in locate.values() if one["in_operator"]]
        wrong = [name for name, one in locate.items() if one["confirmed"] and not one["right"]]
        print(
            f"locate: {sum(one['right'] for one in in_operator)} of {len(in_operator)} lines right, "
            f"{sum(one['right'] and one['confirmed'] for one in in_operator)} of them confirmed; "
            f"wrong and confirmed: {wrong}; median {statistics.median(one['seconds'] for one in locate.values()):.0f} s"
        )
    for name, one in rivals.items():
        print(name, one)


main()
