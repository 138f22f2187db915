"""An instance of each model of the zoo that takes at most about 1 GFLOP, for simulated devices.

Each has the name of its full-size exporter, and the same export and tolerances. Convolutional
networks get small images. Transformers get two narrow layers with seeded weights.
"""

from functools import partial
from pathlib import Path

import transformers

from models.zoo import classifiers, detectors, language, quantised, resnet_v2
from models.zoo import unet3d as unet
from models.zoo.exporter import Tests
from models.zoo.torch_tools import seed_weights

LAYERS = 2
HEADS = 2
HEAD_SIZE = 64
WIDTH = HEADS * HEAD_SIZE
ENCODER = {
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "hidden_size": WIDTH,
    "intermediate_size": 4 * WIDTH,
}

resnet50 = partial(classifiers.resnet50, side=40, batches=(1, 2))
resnet50_v2_opset7 = partial(resnet_v2.resnet50_v2_opset7, side=72, depths=(2, 2, 2, 2))
mobilenet_v2 = partial(classifiers.mobilenet_v2, side=96)
efficientnet_b0 = partial(classifiers.efficientnet_b0, side=96)
mvitv2_tiny = partial(classifiers.mvitv2_tiny, side=64)
minilm_l6 = partial(language.minilm_l6, shapes=((3, 7), (1, 1)))
bart_base = partial(language.bart_base, layers=LAYERS, width=WIDTH)
lstm_tagger = partial(language.lstm_tagger, shapes=((1, 16), (3, 7), (1, 1)))
# A small image leaves the last pool few pixels to average flipped roundings over: so, fewer layers.
resnet50_int8 = partial(quantised.resnet50_int8, side=72, batches=(2,), depth=2)
deeplabv3_int8 = partial(quantised.deeplabv3_int8, side=32)
ssd_mobilenet = partial(detectors.ssd_mobilenet, side=96)
ssd_resnet34 = partial(detectors.ssd_resnet34, side=56, maps=(3, 2, 1, 1))
bert_large_qdq = partial(quantised.bert_large_qdq, layers=LAYERS, width=WIDTH)
unet3d = partial(unet.unet3d, widths=(16, 32, 40), shapes=((1, 4, 16, 16, 16), (2, 4, 8, 8, 12)))


def vit_base(path: Path) -> Tests:
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(num_labels=1000, **ENCODER)
    )
    seed_weights(model)
    return classifiers.vit(model, path)


def bert_base(path: Path) -> Tests:
    model = transformers.BertModel(transformers.BertConfig(**ENCODER))
    seed_weights(model)
    return language.bert(model, path)


def distilgpt2(path: Path) -> Tests:
    # Its projections are no `nn.Linear`, so `seed_weights` leaves them as they are initialised.
    config = transformers.GPT2Config(
        n_layer=LAYERS, n_head=HEADS, n_embd=WIDTH, initializer_range=WIDTH**-0.5
    )
    model = transformers.GPT2LMHeadModel(config)
    seed_weights(model)
    return language.decoder_with_past(model, path, HEADS, HEAD_SIZE)
