"""MLPerf's two SSD detectors. PyTorch exports the network; what surrounds it is ONNX text."""

import math
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
import torchvision
from torch import Tensor, nn

from models.zoo.exporter import Tests, close, mostly
from models.zoo.torch_tools import calibrate, export, feed, pictures, seed_weights

RULES = {"*": mostly(1e-3), "all_boxes": close(1e-3), "all_scores": close(1e-3)}


def anchor_boxes(maps: Sequence[int], counts: Sequence[int]) -> Tensor:
    """Centre and size of each anchor, in the order in which the heads predict them."""
    rows = []
    for side, count, scale in zip(maps, counts, torch.linspace(0.1, 0.9, len(maps)), strict=True):
        centres = (torch.arange(side) + 0.5) / side
        aspects = torch.tensor([1, 2, 1 / 2, 1.3, 3, 1 / 3][:count]).sqrt()
        y, x, aspect = torch.cartesian_prod(centres, centres, aspects).unbind(1)
        rows.append(torch.stack([y, x, scale / aspect, scale * aspect], dim=1))
    return torch.cat(rows)


class Ssd(nn.Module):
    """Gives corners [batch, anchors, 4] and scores [batch, anchors, classes]; 0 is background."""

    def __init__(
        self,
        stages: Sequence[nn.Module],
        *,
        widths: Sequence[int],
        maps: Sequence[int],
        counts: Sequence[int],
        classes: int,
        head_size: int,
        score: nn.Module,
    ) -> None:
        super().__init__()

        def heads(values: int) -> nn.ModuleList:
            window = {"kernel_size": head_size, "stride": head_size, "padding": head_size // 2}
            return nn.ModuleList(
                nn.Conv2d(w, n * values, **window) for w, n in zip(widths, counts, strict=True)
            )

        self.stages, self.classes, self.score = nn.ModuleList(stages), classes, score
        self.box_heads, self.class_heads = heads(4), heads(classes)
        self.register_buffer("anchors", anchor_boxes(maps, counts))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        batch, offsets, logits = x.shape[0], [], []
        for stage, box_head, class_head in zip(
            self.stages, self.box_heads, self.class_heads, strict=True
        ):
            x = stage(x)
            offsets.append(box_head(x).permute(0, 2, 3, 1).reshape(batch, -1, 4))
            logits.append(class_head(x).permute(0, 2, 3, 1).reshape(batch, -1, self.classes))
        offset = torch.cat(offsets, dim=1)
        centre = offset[..., :2] * 0.1 * self.anchors[:, 2:] + self.anchors[:, :2]
        size = torch.exp(offset[..., 2:] * 0.2) * self.anchors[:, 2:]
        corners = torch.cat([centre - 0.5 * size, centre + 0.5 * size], dim=2)
        return corners, self.score(torch.cat(logits, dim=1))


def surround(path: Path, text: str) -> None:
    """Rewrites the exported model as the graph in `text`, whose node `Network` stands for it."""
    model, graph = onnx.load(path), onnx.parser.parse_graph(text)
    at = [node.op_type for node in graph.node].index("Network")
    nodes = [*graph.node[:at], *model.graph.node, *graph.node[at + 1 :]]
    weights = [*model.graph.initializer, *graph.initializer]
    model.graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, weights)
    )
    onnx.save(model, path)


def select(limit: int, overlap: float, threshold: float) -> str:
    """From one image's `boxes` and `scores` to `count`, `top_boxes`, `top_scores`, `top_labels`."""
    return f"""
        zero = Constant <value = int64[1] {{0}}> ()
        one = Constant <value = int64[1] {{1}}> ()
        two = Constant <value = int64[1] {{2}}> ()
        end = Constant <value = int64[1] {{9223372036854775807}}> ()
        limit = Constant <value = int64[1] {{{limit}}}> ()
        overlap = Constant <value = float[1] {{{overlap}}}> ()
        threshold = Constant <value = float[1] {{{threshold}}}> ()
        foreground = Slice (scores, one, end, two)
        by_class = Transpose <perm = [0, 2, 1]> (foreground)
        kept = NonMaxSuppression (boxes, by_class, limit, overlap, threshold)
        kept_scores = GatherND (by_class, kept)
        kept_count = Shape (kept_scores)
        count = Min (kept_count, limit)
        top_scores, order = TopK (kept_scores, count)
        top = Gather (kept, order)
        class_column = Gather <axis = 1> (top, one)
        classes = Squeeze (class_column, one)
        top_labels = Add (classes, one)
        image_and_anchor = Constant <value = int64[2] {{0, 2}}> ()
        places = Gather <axis = 1> (top, image_and_anchor)
        top_boxes = GatherND (boxes, places)
    """


def mobilenet_graph(side: int, anchors: int) -> str:
    """As in TensorFlow's export, one Loop over the batch resizes and another selects."""
    return f"""
    ssd_mobilenet (uint8[batch, height, width, 3] image_tensor) => (
        float[batch, 100, 4] detection_boxes, float[batch, 100] detection_classes,
        float[batch, 100] detection_scores, float[batch] num_detections,
        float[batch, {anchors}, 4] all_boxes, float[batch, {anchors}, 91] all_scores
    ) <int64 first = {{0}}, bool always = {{1}}, int64[1] batch_axis = {{0}}, float one_f = {{1}},
       float zero_f = {{0}}, float pixel_scale = {{0.00784313725}},
       int64[4] resized_shape = {{1, 3, {side}, {side}}}> {{
        pixels = Cast <to = 1> (image_tensor)
        pixels_shape = Shape (pixels)
        image_count = Gather (pixels_shape, first)
        resized_pixels = Loop (image_count, always) <
            body = resize (int64 i, bool go) => (bool go_on, float[{side}, {side}, 3] resized) {{
                go_on = Identity (go)
                index = Unsqueeze (i, batch_axis)
                one_image = Gather (pixels, index)
                planes = Transpose <perm = [0, 3, 1, 2]> (one_image)
                resized_planes = Resize <
                    mode = "linear", coordinate_transformation_mode = "asymmetric"
                > (planes, , , resized_shape)
                resized_batch = Transpose <perm = [0, 2, 3, 1]> (resized_planes)
                resized = Squeeze (resized_batch, batch_axis)
            }}>
        scaled = Mul (resized_pixels, pixel_scale)
        centred = Sub (scaled, one_f)
        image = Transpose <perm = [0, 3, 1, 2]> (centred)
        all_boxes, all_scores = Network (image)
        detection_boxes, detection_classes, detection_scores, num_detections = Loop (
            image_count, always
        ) <
            body = detect (int64 i, bool go) => (
                bool go_on, float[100, 4] padded_boxes, float[100] padded_labels,
                float[100] padded_scores, float found
            ) {{
                go_on = Identity (go)
                index = Unsqueeze (i, batch_axis)
                unclipped = Gather (all_boxes, index)
                boxes = Clip (unclipped, zero_f, one_f)
                scores = Gather (all_scores, index)
                {select(limit=100, overlap=0.6, threshold=0.3)}
                missing = Sub (limit, count)
                list_pads = Concat <axis = 0> (zero, missing)
                box_pads = Concat <axis = 0> (zero, zero, missing, zero)
                float_labels = Cast <to = 1> (top_labels)
                padded_boxes = Pad (top_boxes, box_pads)
                padded_labels = Pad (float_labels, list_pads)
                padded_scores = Pad (top_scores, list_pads)
                scalar_count = Squeeze (count, zero)
                found = Cast <to = 1> (scalar_count)
            }}>
    }}
    """


def resnet_graph(side: int, anchors: int) -> str:
    return f"""
    ssd_resnet34 (float[1, 3, {side}, {side}] image) => (
        float[1, found, 4] detection_boxes, int64[1, found] detection_classes,
        float[1, found] detection_scores, float[1, {anchors}, 4] all_boxes,
        float[1, {anchors}, 81] all_scores
    ) {{
        all_boxes, all_scores = Network (image)
        boxes = Identity (all_boxes)
        scores = Identity (all_scores)
        {select(limit=200, overlap=0.5, threshold=0.05)}
        detection_boxes = Unsqueeze (top_boxes, zero)
        detection_classes = Unsqueeze (top_labels, zero)
        detection_scores = Unsqueeze (top_scores, zero)
    }}
    """


def mobilenet_conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    return torchvision.ops.Conv2dNormActivation(
        inputs, outputs, kernel, stride, groups=groups, activation_layer=nn.ReLU6
    )


def mobilenet_stages() -> list[nn.Module]:
    def separable(inputs: int, outputs: int) -> nn.Module:
        stride = 2 if outputs > inputs >= 64 else 1
        return nn.Sequential(
            mobilenet_conv(inputs, inputs, 3, stride, inputs), mobilenet_conv(inputs, outputs, 1)
        )

    def extra(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            mobilenet_conv(inputs, outputs // 2, 1), mobilenet_conv(outputs // 2, outputs, 3, 2)
        )

    widths = (32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)
    blocks = list(map(separable, widths, widths[1:]))
    trunk = [nn.Sequential(mobilenet_conv(3, 32, 3, 2), *blocks[:11]), nn.Sequential(*blocks[11:])]
    return [*trunk, extra(1024, 512), extra(512, 256), extra(256, 256), extra(256, 128)]


def photos(batch: int, height: int, width: int) -> Tensor:
    return (128 + 45 * pictures(batch, 3, height, width)).clamp(0, 255).byte()


def ssd_mobilenet(path: Path, side: int = 300) -> Tests:
    model = Ssd(
        mobilenet_stages(),
        widths=(512, 1024, 512, 256, 256, 128),
        maps=[math.ceil(side / (16 << level)) for level in range(6)],
        counts=(3, 6, 6, 6, 6, 6),
        classes=91,
        head_size=1,
        score=nn.Sigmoid(),
    )
    seed_weights(model)
    for head in model.class_heads:  # Few scores pass the threshold, as with trained weights.
        head.weight *= 1.5
        head.bias -= 4.5
    samples = photos(8, side, side) / 127.5 - 1
    calibrate(model, samples)
    outputs = ["all_boxes", "all_scores"]
    export(model, path, feed(image=samples[:1]), outputs, opset=13, axes={"image": {0: "batch"}})
    surround(path, mobilenet_graph(side, len(model.anchors)))
    feeds = [
        feed(image_tensor=photos(*shape).permute(0, 2, 3, 1))
        for shape in ((1, side, side), (2, 240, 427))
    ]
    return Tests(feeds, RULES | {"num_detections": close(0.1)})


def resnet_stages() -> list[nn.Module]:
    def extra(inputs: int, middle: int, outputs: int, stride: int, pad: int) -> nn.Module:
        narrow, wide = nn.Conv2d(inputs, middle, 1), nn.Conv2d(middle, outputs, 3, stride, pad)
        return nn.Sequential(narrow, nn.ReLU(), wide, nn.ReLU())

    resnet = torchvision.models.resnet34()
    resnet.layer3[0].conv1.stride = resnet.layer3[0].downsample[0].stride = (1, 1)
    extras = [(256, 256, 512, 2, 1), (512, 256, 512, 2, 1), (512, 128, 256, 2, 1)]
    extras += [(256, 128, 256, 2, 0), (256, 128, 256, 1, 0)]
    return [nn.Sequential(*list(resnet.children())[:7]), *(extra(*sizes) for sizes in extras)]


def ssd_resnet34(
    path: Path, side: int = 1200, maps: Sequence[int] = (50, 25, 13, 7, 3, 3)
) -> Tests:
    """`maps` has the side of each head's result. With fewer, the last stages are left out."""
    model = Ssd(
        resnet_stages()[: len(maps)],
        widths=(256, 512, 512, 256, 256, 256)[: len(maps)],
        maps=maps,
        counts=(4, 6, 6, 6, 4, 4)[: len(maps)],
        classes=81,
        head_size=3,
        score=nn.Softmax(dim=2),
    )
    seed_weights(model, gain=2**0.5)
    for head in [*model.box_heads, *model.class_heads]:
        head.weight *= 0.4
    for head in model.class_heads:  # Most anchors see background, as with trained weights.
        head.bias[::81] += 6.5
    calibrate(model.stages[0], pictures(1, 3, min(side, 400), min(side, 400)))
    example = feed(image=pictures(1, 3, side, side))
    export(model, path, example, ["all_boxes", "all_scores"], opset=13)
    surround(path, resnet_graph(side, len(model.anchors)))
    return Tests([example], RULES)
