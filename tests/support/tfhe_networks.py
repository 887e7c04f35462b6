"""Small ONNX models for the tests of encrypted networks."""

import h5py
import numpy as np
import onnx
import onnxruntime

SHAPES = {"w0": (6, 3), "b0": (3,), "w1": (3, 2), "b1": (2,), "square": (3, 3)}
TWO_LAYERS = "z = Gemm(x, w0, b0)  a = Relu(z)  s = Gemm(a, w1, b1)  y = Tanh(s)"

CNN_SHAPES = {"k0": (2, 1, 3, 3), "c0": (2,), "k1": (2, 2, 3, 3), "c1": (2,), "w": (8, 3)}
RESIDUAL_CNN = """
    z = Conv<pads = [1, 1, 1, 1]>(x, k0, c0)  a = Relu(z)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
    q = Conv<pads = [1, 1, 1, 1]>(p, k1, c1)  s = Add(p, q)  r = Relu(s)
    f = Flatten(r)  y = MatMul(f, w)"""


def save_model(path, body, weights, sample):
    """The input is x, with samples of that shape, and the output is y."""
    shape = ", ".join(map(str, sample))
    header = f'<ir_version: 8, opset_import: ["": 17]> net (float[N, {shape}] x) => (float[N, M] y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)


def write_model(directory, body, shapes=SHAPES, sample=(6,)):
    """Writes net.onnx, with random weights, and x.npy. Returns the samples."""
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(size=shape) / np.sqrt(np.prod(shape[1:]) if shape[2:] else shape[0])
        for name, shape in shapes.items()
    }
    save_model(directory / "net.onnx", body, weights, sample)
    samples = random.uniform(-1, 1, (200, *sample)).astype(np.float32)
    np.save(directory / "x.npy", samples)
    return samples


def run_clear(path, samples):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: np.float32(samples)})[0]


def import_words(samples="x.npy", model="net.onnx"):
    return ["import", model, "--calibrate", samples, "--for", "tfhe", "-o", "net.h5", "--json"]


def read(path, dataset):
    with h5py.File(path) as file:
        return file[dataset][...]


def simulate(tessera, samples, model="net.h5", **options):
    np.save(tessera.directory / "simulated.npy", samples)
    words = ["infer", model, "--input", "simulated.npy", "--simulate", "--seed", 1]
    tessera(*words, "-o", "simulated.h5", **options)
    return read(tessera.directory / "simulated.h5", "values")
