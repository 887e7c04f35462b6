// Convolution: a view of the windows, contracted with the kernel. Backward it is the same, with
// the channels exchanged and the windows run in reverse.
#include "verifier/lowering/operator.h"

enum { GROUP = SPARE_AXIS, INNER, TAP, MAX_SPACE_AXES = 2 };
#define WINDOW_AXES (AXIS_BIT(INNER) | AXIS_BIT(TAP) | AXIS_BIT(TAP + 1))

static int space_axes(const Node *node) {
    return node->operands[1]->rank - 2;
}

static int channel_axis(const Node *node) {
    return LAST_AXIS - space_axes(node);
}

static Status infer(Node *node) {
    const Node *x = node->operands[0], *kernel = node->operands[1];
    const Attributes *attributes = &node->attributes;
    const int space = space_axes(node), channel = x->rank - 1 - space;
    REQUIRE(space >= 1 && space <= MAX_SPACE_AXES && channel >= 0, "it runs over 1 or 2 axes");
    REQUIRE(attributes->strides.count == space && attributes->dilations.count == space &&
                attributes->pads.count == 2 * space,
            "it needs a stride, a dilation and two pads per axis");
    REQUIRE(x->dims[channel] == kernel->dims[1] * attributes->groups &&
                kernel->dims[0] % attributes->groups == 0,
            "its channels do not match its groups");
    infer_like(node, x);
    node->scale += kernel->scale;
    node->dims[channel] = kernel->dims[0];
    for (int i = 0; i < space; i++) {
        const int64_t padded =
            x->dims[channel + 1 + i] + attributes->pads.at[i] + attributes->pads.at[space + i];
        const int64_t reach = (kernel->dims[2 + i] - 1) * attributes->dilations.at[i];
        REQUIRE(reach < padded, "its kernel is larger than its input");
        node->dims[channel + 1 + i] = (padded - reach - 1) / attributes->strides.at[i] + 1;
    }
    return check_bias(node);
}

// Takes GROUP out of `axis`.
static Value split_groups(Circuit *circuit, const Node *node, Value x, int axis) {
    AxisMap from = axis_map_identity();
    from.of[GROUP] = axis;
    Layout sizes = x.layout;
    sizes.dims[GROUP] = node->attributes.groups;
    sizes.dims[axis] /= node->attributes.groups;
    return value_split(circuit, x, from, sizes.dims);
}

static Value merge_groups(Circuit *circuit, Value x, int axis) {
    AxisMap into = axis_map_identity();
    into.of[GROUP] = axis;
    return value_merge(circuit, x, into);
}

// Between the kernel's own axes, and the output channel where the result has it, INNER and TAPs.
static Value swap_kernel_axes(const Node *node, Value kernel, bool back) {
    const int channel = channel_axis(node);
    if (back)
        kernel = value_swap(kernel, channel - 1, channel);
    kernel = value_swap(kernel, channel, INNER);
    for (int i = 0; i < space_axes(node); i++)
        kernel = value_swap(kernel, channel + 1 + i, TAP + i);
    return back ? kernel : value_swap(kernel, channel - 1, channel);
}

static Value grouped_kernel(Lowering *lowering, const Node *node) {
    const Value kernel = swap_kernel_axes(node, operand_value(lowering, node, 1), false);
    return split_groups(lowering->circuit, node, kernel, channel_axis(node));
}

// [GROUP, TAPs, INNER, leading axes, space, sample], in which `target` has the sizes of the space.
static Remap window_remap(const Node *node, const Layout *from, const Node *target) {
    const int channel = channel_axis(node);
    const int64_t inner = from->dims[channel] / node->attributes.groups;
    Layout to = layout_scalar();
    layout_resize(&to, GROUP, node->attributes.groups);
    for (int i = 0; i < space_axes(node); i++)
        layout_resize(&to, TAP + i, node->operands[1]->dims[2 + i]);
    layout_resize(&to, INNER, inner);
    for (int axis = axis_of(target, 0); axis < AXES; axis++)
        if (axis != channel)
            layout_resize(&to, axis, node_dim_from_end(target, LAST_AXIS - axis));
    layout_resize(&to, SAMPLE_AXIS, from->dims[SAMPLE_AXIS]);

    Remap remap = remap_between(from, &to);
    remap.axes[GROUP].source = remap.axes[INNER].source = channel;
    remap.axes[GROUP].stride = inner;
    for (int i = 0; i < space_axes(node); i++)
        remap.axes[TAP + i].source = remap.axes[channel + 1 + i].source = channel + 1 + i;
    return remap;
}

static Value input_windows(Lowering *lowering, const Node *node) {
    const Value x = operand_value(lowering, node, 0);
    Remap remap = window_remap(node, &x.layout, node);
    for (int i = 0; i < space_axes(node); i++) {
        const int axis = channel_axis(node) + 1 + i;
        remap.axes[axis].stride = node->attributes.strides.at[i];
        remap.axes[TAP + i].stride = node->attributes.dilations.at[i];
        remap.sources[axis].offset = -node->attributes.pads.at[i];
    }
    return value_remap(lowering->circuit, x, &remap);
}

// Input position p met tap t at output position (p + pad - t * dilation) / stride, if that is
// whole.
static Value gradient_windows(Lowering *lowering, const Node *node, Value gradient) {
    Remap remap = window_remap(node, &gradient.layout, node->operands[0]);
    for (int i = 0; i < space_axes(node); i++) {
        const int axis = channel_axis(node) + 1 + i;
        remap.axes[TAP + i].stride = -node->attributes.dilations.at[i];
        remap.sources[axis].offset = node->attributes.pads.at[i];
        remap_undo_stride(lowering, &remap, axis, node->attributes.strides.at[i],
                          gradient.layout.dims[axis]);
    }
    return value_remap(lowering->circuit, gradient, &remap);
}

static Value forward(Lowering *lowering, const Node *node) {
    Circuit *circuit = lowering->circuit;
    const Value kernel = grouped_kernel(lowering, node);
    Value result = value_contract(circuit, kernel, input_windows(lowering, node), WINDOW_AXES);
    result = merge_groups(circuit, result, channel_axis(node));
    if (!node->operands[2])
        return result;
    const Value bias = value_swap(operand_value(lowering, node, 2), LAST_AXIS, channel_axis(node));
    return value_add(circuit, result, bias);
}

static Value backward(Lowering *lowering, const Node *node, int operand, Value gradient) {
    Circuit *circuit = lowering->circuit;
    const int channel = channel_axis(node);
    if (operand == 2)
        return value_swap(value_sum(circuit, gradient, ~AXIS_BIT(channel)), channel, LAST_AXIS);
    if (operand == 0) {
        const Value kernel = value_swap(grouped_kernel(lowering, node), channel, INNER);
        const Value windows = gradient_windows(lowering, node, gradient);
        return merge_groups(circuit, value_contract(circuit, kernel, windows, WINDOW_AXES),
                            channel);
    }
    const AxisSet kept = AXIS_BIT(GROUP) | AXIS_BIT(channel) | WINDOW_AXES;
    gradient = split_groups(circuit, node, gradient, channel);
    const Value product = value_contract(circuit, input_windows(lowering, node), gradient, ~kept);
    return swap_kernel_axes(node, merge_groups(circuit, product, channel), true);
}

const Operator conv_operator = {
    .name = "conv",
    .operands = 2,
    .optional_operands = 1,
    .signature = "strides pads dilations groups=1",
    .infer = infer,
    .forward = forward,
    .backward = backward,
    .narrows_gradient = true,
    .is_layer = true,
};
