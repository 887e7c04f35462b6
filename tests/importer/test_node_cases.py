"""The node cases that the onnx package ships, for every operator that is supported."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case import node as node_cases

from round_trip import assert_close, import_model, infer, prove
from tessera.errors import InputError

pytestmark = pytest.mark.slow

MODULES = """
abs acos acosh add and_ argmax argmin asin asinh atan atanh attention averagepool
batch_normalization ceil celu clip concat conv cos cosh cumsum div dropout elu equal erf exp expand
flatten floor gather gatherelements gathernd gelu gemm globalaveragepool globalmaxpool greater
greater_or_equal groupnormalization hardsigmoid hardswish identity instance_normalization
layernormalization leakyrelu less less_or_equal log logsoftmax matmul max maxpool mean min mish mul
neg not_ or_ pad pow prelu reciprocal reducel1 reducel2 reducemax reducemean reducemin reducesum
reducesumsquare relu reshape rmsnormalization rotaryembedding round scatternd selu shrink sigmoid
sign sin sinh slice softmax softplus softsign split sqrt squeeze sub sum swish tan tanh
thresholdedrelu tile transpose trilu unsqueeze where xor einsum
bitshift convinteger convtranspose depthtospace dequantizelinear dynamicquantizelinear gru hardmax
lpnormalization lppool lrn lstm matmulinteger mod onehot qlinearconv qlinearmatmul
quantizelinear reduce_log_sum reduce_log_sum_exp reduceprod resize rnn scan scatter scatterelements
spacetodepth topk upsample ai_onnx_ml.array_feature_extractor ai_onnx_ml.binarizer
ai_onnx_ml.tree_ensemble
"""
# All operands of these come from the data. Of the others, only the first does.
ALL_DATA = re.compile(
    "Add|Sub|Mul|Div|Max|Min|Mean|Sum|And|Or|Xor|Equal|Less.*|Greater.*|Where|Concat|MatMul|Einsum"
    "|Mod|Scatter.*"
)
# Forms that docs/import.md lists as unsupported, which must be refused and not got wrong.
REFUSED = re.compile(
    "training(?!.*zero)|pow_types_int|^test_pow$"
    "|einsum_batch_diagonal|negative_pads|nan_robustness|fullymasked|structural_empty|gqa_rank4_mask"
    "|shift_ge_width|negative_shift|^test_scan_sum"
)
# Spelled-out twins of other cases, what ONNX Runtime gets wrong or cannot run yet, samples that
# hold an infinity or NaN, and two whose results rest on a tie or on 0 / 0.
LEFT_OUT = re.compile(
    "expanded|pool_1d_dilations_same|gemm_(linear|high_rank)|scatter.*_mean|logsoftmax_tied_maxima"
    "|convinteger_with_padding|mod_float_edge|set_membership|dynamicquantizelinear(_zero_input)?$"
)


# What ONNX Runtime 1.20 cannot run, or it or the onnx package of its day gets wrong.
LEFT_OUT_WHEN_OLD = re.compile(
    "reduce_by_one|(add|div|max|min|mul|sub)_u?int8|qlinearmatmul.*_int8"
)
# The same for releases before 1.32. The importer follows the runtime on Resize.
LEFT_OUT_BEFORE_1_32 = re.compile("downsample_scales.*align_corners")
RUNTIME = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
IS_OLD_RUNTIME = RUNTIME == (1, 20)


def cases_of(module):
    known = len(node_cases._NodeTestCases)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pytest.importorskip(f"{node_cases.__name__}.{module}")
    return [case for case in node_cases._NodeTestCases[known:] if applies(case)]


def applies(case):
    if IS_OLD_RUNTIME and LEFT_OUT_WHEN_OLD.search(case.name):
        return False
    if RUNTIME < (1, 32) and LEFT_OUT_BEFORE_1_32.search(case.name):
        return False
    arrays = [array for side in case.data_sets[0] for array in side]
    return not LEFT_OUT.search(case.name) and all(
        isinstance(array, np.ndarray | np.generic)
        and array.dtype in (np.float32, np.float64, np.int64, np.int32, np.int8, np.uint8, bool)
        and 0 < array.size < 20000
        for array in arrays
    )


def prepare(case):
    """The model with its parameters fixed, its one sample, and what is expected of it."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    (given, expected), graph = case.data_sets[0], model.graph
    op = graph.node[0].op_type
    count = len(given) if ALL_DATA.fullmatch(op) else 3 if op == "Attention" else 1
    for value, array in zip(graph.input[count:], given[count:], strict=True):
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    del graph.input[count:]
    if op not in ("Split", "TopK", "LSTM", "GRU", "RNN", "Scan", "Loop", "DynamicQuantizeLinear"):
        del graph.output[1:]
    inputs = {value.name: given[i][None] for i, value in enumerate(graph.input)}
    return model, inputs, {value.name: expected[i][None] for i, value in enumerate(graph.output)}


def imports_unless_too_new(tessera, model, inputs):
    """Older onnx packages have cases of opsets that the ONNX Runtime of their day cannot load, and
    of an Attention that they cannot spell out. Those must be refused."""
    try:
        import_model(tessera.directory, model, inputs)
    except InputError as error:
        if RUNTIME >= (1, 32) or not re.search("is too new|operators: Attention", str(error)):
            raise
        return False
    return True


@pytest.mark.parametrize("module", MODULES.split())
def test_node_cases(tessera, module):
    """Every case is imported and run; the last of each operator is proved and verified."""
    if IS_OLD_RUNTIME and module.endswith(("tree_ensemble", "globalmaxpool")):
        pytest.skip("this ONNX Runtime is older than the operator")
    cases = cases_of(module)
    supported = [case for case in cases if not REFUSED.search(case.name)]
    assert supported
    for case in cases:
        print(case.name)
        model, inputs, expected = prepare(case)
        if REFUSED.search(case.name):
            with pytest.raises(InputError, match=r"node '|is too new"):
                import_model(tessera.directory, model, inputs)
        elif imports_unless_too_new(tessera, model, inputs):
            assert_close((prove if case is supported[-1] else infer)(tessera, inputs), expected)
