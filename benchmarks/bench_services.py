"""Generated Go, Java and Rust against m2cgen's code for the same model, on one thread."""

import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.harness import compare, numbers, wanted

N_ROWS, N_COLUMNS = 20_000, 20
# Each program has both models. For a line "ours", "single" or "peer" it scores every row, writes
# the last class's probabilities to a file, and prints the seconds that scoring took.
GO = """package main
import ("bufio"; "encoding/binary"; "fmt"; "os"; "time"; "bench/model")
func main() {
    source, _ := os.Open("rows")
    rows, xs := make([][]float64, $ROWS), make([]model.Input, $ROWS)
    for i := range rows {
        row, x := make([]float64, $COLUMNS), &xs[i]
        binary.Read(source, binary.LittleEndian, row)
        rows[i] = row
        $FILL
    }
    for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
        out, start := make([]float64, $ROWS), time.Now()
        switch lines.Text() {
        case "ours": for i, shares := range model.PredictProbaBatch(xs) { out[i] = shares[$LAST] }
        case "single": for i := range xs { out[i] = model.PredictProba(&xs[i])[$LAST] }
        default: for i, row := range rows { out[i] = score(row)[$LAST] }
        }
        seconds := time.Since(start).Seconds()
        sink, _ := os.Create("answers")
        binary.Write(sink, binary.LittleEndian, out)
        sink.Close()
        fmt.Println(seconds)
    }
}"""
JAVA = """import java.nio.*; import java.nio.file.*; import java.util.*;
public class Main { public static void main(String[] arguments) throws Exception {
    DoubleBuffer source = ByteBuffer.wrap(Files.readAllBytes(Paths.get("rows")))
        .order(ByteOrder.nativeOrder()).asDoubleBuffer();
    double[][] rows = new double[$ROWS][$COLUMNS];
    List<Model.Input> xs = new ArrayList<>();
    for (double[] row : rows) {
        source.get(row);
        Model.Input x = new Model.Input();
        $FILL
        xs.add(x);
    }
    for (Scanner lines = new Scanner(System.in); lines.hasNext(); ) {
        String job = lines.next();
        double[] out = new double[$ROWS];
        long start = System.nanoTime();
        if (job.equals("ours")) {
            double[][] shares = Model.predictProbaBatch(xs);
            Arrays.setAll(out, i -> shares[i][$LAST]);
        } else if (job.equals("single")) {
            Arrays.setAll(out, i -> Model.predictProba(xs.get(i))[$LAST]);
        } else {
            Arrays.setAll(out, i -> Peer.score(rows[i])[$LAST]);
        }
        double seconds = (System.nanoTime() - start) / 1e9;
        ByteBuffer sink = ByteBuffer.allocate(8 * $ROWS).order(ByteOrder.nativeOrder());
        sink.asDoubleBuffer().put(out);
        Files.write(Paths.get("answers"), sink.array());
        System.out.println(seconds);
    }
} }"""
# m2cgen's function takes its row by value. It is changed to borrow it, which spares it a copy.
RUST = """#![allow(warnings)]
mod model;
include!("peer.rs");
fn main() {
    let bytes = std::fs::read("rows").unwrap();
    let cells: Vec<f64> =
        bytes.chunks(8).map(|b| f64::from_ne_bytes(b.try_into().unwrap())).collect();
    let rows: Vec<&[f64; $COLUMNS]> =
        cells.chunks($COLUMNS).map(|r| r.try_into().unwrap()).collect();
    let xs: Vec<_> =
        rows.iter().map(|row| { let mut x = model::Input::default(); $FILL x }).collect();
    for line in std::io::stdin().lines() {
        let start = std::time::Instant::now();
        let out: Vec<f64> = match line.unwrap().as_str() {
            "ours" => {
                let mut shares = vec![[0.0; model::N_CLASSES]; xs.len()];
                model::predict_proba_batch(&xs, &mut shares);
                shares.iter().map(|each| each[$LAST]).collect()
            }
            "single" => xs.iter().map(|x| model::predict_proba(x)[$LAST]).collect(),
            _ => rows.iter().map(|row| score(row)[$LAST]).collect(),
        };
        let seconds = start.elapsed().as_secs_f64();
        let bytes: Vec<u8> = out.iter().flat_map(|each| each.to_ne_bytes()).collect();
        std::fs::write("answers", bytes).unwrap();
        println!("{seconds}");
    }
}"""


def boosted(n_classes, n_rounds):
    from lightgbm import LGBMClassifier

    x, y = numbers(2 * N_ROWS, N_COLUMNS, n_classes)
    fitted = LGBMClassifier(n_estimators=n_rounds, n_jobs=1, verbose=-1)
    return fitted.fit(x[N_ROWS:], y[N_ROWS:]), x[:N_ROWS]


@cache
def deep():
    from sklearn.ensemble import RandomForestClassifier

    x, y = numbers(2 * N_ROWS, N_COLUMNS, 2)
    fitted = RandomForestClassifier(40, max_leaf_nodes=300, random_state=0)
    return fitted.fit(x[-5000:], y[-5000:]), x[:N_ROWS]


SHAPES = {
    "100 trees of 31 leaves": (cache(lambda: boosted(2, 100)), 2),
    "100 trees of 31 leaves, 10 classes": (cache(lambda: boosted(10, 10)), None),
    "40 trees of 300 leaves": (deep, None),
}


def filled(program, model, statement):
    fill = " ".join(statement.format(index) for index in model.forest.used)
    values = {"ROWS": N_ROWS, "COLUMNS": N_COLUMNS, "LAST": len(model.classes) - 1, "FILL": fill}
    return re.sub(r"\$([A-Z]+)", lambda name: str(values[name[1]]), program)


def build_go(m2cgen, fitted, model, folder):
    (folder / "model").mkdir()
    model.write(folder / "model" / "model.go", proba=True)
    (folder / "go.mod").write_text("module bench\n\ngo 1.18\n")
    (folder / "peer.go").write_text(f"package main\n{m2cgen.export_to_go(fitted)}")
    (folder / "main.go").write_text(filled(GO, model, "x.X{0} = row[{0}];"))
    subprocess.run(["go", "build", "-buildvcs=false", "-o", "main"], cwd=folder, check=True)
    return ["./main"]


def build_java(m2cgen, fitted, model, folder):
    model.write(folder / "Model.java", proba=True)
    (folder / "Peer.java").write_text(m2cgen.export_to_java(fitted, class_name="Peer"))
    (folder / "Main.java").write_text(filled(JAVA, model, "x.x{0}(row[{0}]);"))
    subprocess.run(["javac", "Main.java", "Model.java", "Peer.java"], cwd=folder, check=True)
    # The flag lets HotSpot compile m2cgen's long methods, which it would otherwise interpret.
    return ["java", "-XX:-DontCompileHugeMethods", "-Xbatch", "Main"]


def build_rust(m2cgen, fitted, model, folder):
    model.write(folder / "model.rs", proba=True)
    peer = m2cgen.export_to_rust(fitted).replace("input: Vec<f64>", f"input: &[f64; {N_COLUMNS}]")
    (folder / "peer.rs").write_text(peer)
    (folder / "main.rs").write_text(filled(RUST, model, "x.x{0} = row[{0}];"))
    subprocess.run(["rustc", "--edition=2021", "-Copt-level=3", "main.rs"], cwd=folder, check=True)
    return ["./main"]


class Scoring:
    """One of a running program's ways to score, as a call that times itself."""

    def __init__(self, process, folder, job):
        self.process, self.folder, self.job = process, folder, job
        for _ in range(5):  # a virtual machine compiles what it has run for a while
            self()

    def __call__(self):
        print(self.job, file=self.process.stdin, flush=True)
        self.seconds = float(self.process.stdout.readline())
        return np.fromfile(self.folder / "answers")


def prepared(build, make, folder):
    import m2cgen

    sys.setrecursionlimit(20_000)
    fitted, rows = make()
    rows.astype(np.float64).tofile(folder / "rows")
    return build(m2cgen, fitted, treecomp.convert(fitted, names=column_names()), folder)


def column_names():
    return [f"x{index}" for index in range(N_COLUMNS)]


def timed(name, command, folder, target):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        peers = {"m2cgen": Scoring(process, folder, "peer")}
        for job, how, goal in (("ours", "in a batch", target), ("single", "one by one", None)):
            ours = Scoring(process, folder, job)
            compare(f"{name}, {N_ROWS:,} rows {how}", ours, peers, goal, agree=np.allclose)


BUILDS = {"Go": build_go, "Java": build_java, "Rust": build_rust}


def run():
    for shape, (make, target) in SHAPES.items():
        for language, build in BUILDS.items():
            # HotSpot takes minutes to compile m2cgen's code for the deep trees.
            if wanted(name := f"{language}, {shape}") and (build, make) != (build_java, deep):
                with tempfile.TemporaryDirectory() as folder:
                    timed(name, prepared(build, make, Path(folder)), Path(folder), target)
