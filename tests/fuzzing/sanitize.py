"""Builds the C code under ASan and UBSan, and fuzzes that build. `make sanitize` runs this."""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMPILER = shlex.split(os.environ.get("CC", "cc"))
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def asan_library():
    """GCC's ASan, which must be loaded before Python starts, or None if there is none."""
    path = subprocess.check_output([*COMPILER, "-print-file-name=libasan.so"], text=True).strip()
    return path if Path(path).is_absolute() else None


def fuzz(build, rounds, sources=ROOT / "src"):
    """The finished process, with its counts on stdout. Without ASan, only guard pages watch."""
    build.mkdir(parents=True, exist_ok=True)
    asan = asan_library()
    flags = ["-shared", "-fPIC", "-g", "-O1", "-ffp-contract=off", *(SANITIZERS if asan else [])]
    flags += ["-I", sysconfig.get_path("include")]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    for source in sources.glob("feedline/*/*.c"):
        subprocess.run([*COMPILER, *flags, source, "-o", build / f"{source.stem}.so"], check=True)
    settings = {"LD_PRELOAD": asan, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    return subprocess.run(
        [sys.executable, "-m", "tests.fuzzing.rounds", build.absolute(), str(rounds)],
        cwd=ROOT,
        env=os.environ | (settings if asan else {}),
        stdout=subprocess.PIPE,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50_000)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "sanitize")
    parser.add_argument("--sources", type=Path, default=ROOT / "src", help="another checkout's src")
    options = parser.parse_args()
    if not asan_library():
        sys.exit(f"{COMPILER[0]} has no libasan.so; install it, or set CC to a GCC that has it.")
    done = fuzz(options.build, options.rounds, options.sources)
    if done.returncode:
        sys.exit(f"A round failed. The last JPEG tried is {options.build / 'last.jpg'}.")
    print(done.stdout.decode())


if __name__ == "__main__":
    main()
