"""Flash and cycles on a simulated ATmega328P, for int16 readings, beside emlearn's code."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.harness import numbers, public_frame, row, wanted

HEADER = (
    "| Case | Bytes | emlearn's | Mean cycles | emlearn's | Labels as the source's | emlearn's "
    "| Target |\n" + "| --- " * 8 + "|"
)
N_ROWS = 200
# Timer 1 counts cycles. The digits go out by the UART, and sleep ends the simulation.
MAIN = """#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdint.h>
{declaration}
static const int16_t rows[] PROGMEM = {{{cells}}};
int16_t x[{width}];
static void put(char letter) {{ UDR0 = letter; for (volatile uint8_t i = 0; i < 20; i++); }}
static void say(uint16_t number) {{
    put('=');
    for (uint16_t digit = 10000; digit; digit /= 10) put('0' + number / digit % 10);
    put('\\n');
}}
int main(void) {{
    UCSR0A = 1 << U2X0, UBRR0 = 0, UCSR0B = 1 << TXEN0, TCCR1B = 1;
    for (int row = 0; row < {n_rows}; row++) {{
        memcpy_P(x, &rows[row * {width}], sizeof x);
        TCNT1 = 0;
        const uint8_t label = {call};
        say(TCNT1);
        say(label);
    }}
    cli();
    sleep_mode();
}}"""


def made_up(n_classes):
    x, y = numbers(5000, 10, n_classes)
    return (1000 * x).astype(np.int16), y


def public(name):
    """Each column scaled to the range of a 12-bit converter."""
    frame, spec = public_frame(name)
    y = frame.pop(spec["target"]).astype("category").cat.codes.to_numpy()
    x = frame.drop(columns=spec["categorical"]).fillna(0).to_numpy(float)
    order = np.random.default_rng(0).permutation(len(x))[:5000]
    return (4095 * (x - x.min(0)) / np.ptp(x, axis=0).clip(1e-9)).astype(np.int16)[order], y[order]


def run():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    tables = {"2 classes": lambda: made_up(2), "4 classes": lambda: made_up(4)}
    tables["adult's numbers"] = lambda: public("adult")
    sources = {
        "A tree of 32 leaves": (DecisionTreeClassifier(max_leaf_nodes=32, random_state=0), 150),
        "Ten trees of depth 5": (RandomForestClassifier(10, max_depth=5, random_state=0), np.inf),
    }
    for kind, (source, most_cycles) in sources.items():
        for table, make in tables.items():
            if wanted(name := f"{kind}, {table}"):
                x, y = make()
                with tempfile.TemporaryDirectory() as folder:
                    compare(name, source.fit(x, y), x[:N_ROWS], most_cycles, Path(folder))


def compare(name, source, rows, most_cycles, folder):
    """emlearn's inline method is its faster one, and here its smaller one too.

    By default it keeps one vote for each tree. With `leaf_bits` it adds up probabilities, as we do.
    """
    import emlearn

    model, right = treecomp.convert(source), source.predict(rows)
    header = model.write(folder / "model.c", integers="int16")[1].read_text()
    fields = [int(index) for index in re.findall(r"^    int16_t x(\d+);", header, re.MULTILINE)]
    size, cycles, labels = measured(
        folder, rows[:, fields], '#include "model.h"', "model_predict((void *)x)", "model.c"
    )
    assert np.mean(labels == right) >= 0.99
    declaration = "int32_t peer_predict(const int16_t *, int32_t);"
    call = f"peer_predict(x, {rows.shape[1]})"
    modes = {"": 0, "; emlearn with probabilities": 8} if model.forest.combine else {"": 0}
    for mode, leaf_bits in modes.items():
        peer = emlearn.convert(source, method="inline", dtype="int16_t", leaf_bits=leaf_bits)
        (folder / "peer.c").write_text(peer.save(name="peer"))
        their_size, their_cycles, their_labels = measured(
            folder, rows, declaration, call, "peer.c", f"-I{emlearn.includedir}"
        )
        is_missed = {
            "bytes": size >= their_size,
            "cycles": cycles >= min(their_cycles, most_cycles),
        }
        missed = " and ".join(filter(is_missed.get, is_missed))
        goal = "fewer of both" + f", under {most_cycles} cycles" * (most_cycles < np.inf)
        costs = (f"{each:,.0f}" for each in (size, their_size, cycles, their_cycles))
        shares = (f"{np.mean(each == right):.1%}" for each in (labels, their_labels))
        row(name + mode, *costs, *shares, goal + f"; {missed} missed" * bool(missed))


def measured(folder, rows, declaration, call, *source):
    """What the call adds to a linked program: its bytes, its mean cycles, and its labels."""

    def built(call):
        cells = ", ".join(map(str, rows.ravel().tolist()))
        shape = {"n_rows": len(rows), "width": rows.shape[1]}
        (folder / "main.c").write_text(
            MAIN.format(declaration=declaration, cells=cells, call=call, **shape)
        )
        flags = (
            "-mmcu=atmega328p -std=gnu99 -Os -ffunction-sections -fdata-sections -Wl,--gc-sections"
        )
        shell("avr-gcc", *flags.split(), "main.c", *source, "-o", "main.elf")
        text, data = map(int, shell("avr-size", "main.elf").split()[6:8])
        said = re.findall(
            r"=(\d{5})", shell("simavr", "-m", "atmega328p", "-f", "16000000", "main.elf")
        )
        cycles, labels = np.array(said, int).reshape(-1, 2).T
        return text + data, cycles.mean(), labels

    def shell(*command):
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        return done.stdout + done.stderr

    (size, cycles, labels), (bare_size, bare_cycles, _) = built(call), built("0")
    return size - bare_size, float(cycles - bare_cycles), labels
