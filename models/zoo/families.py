"""One small architecture from each of 100 families of timm and 30 of transformers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Architecture:
    library: str
    name: str
    dynamo: bool = False
    """Whether the exporter is the one built on torch.export, and not the one on TorchScript."""
    dynamic: bool = False
    """Whether the batch is dynamic, and with it the length of text or sound."""
    side: int | None = None
    """The image's height and width, where they are not the library's default."""
    gain: float | None = None
    """The scale of the seeded weights, where the usual one makes the model amplify rounding."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Arguments for timm's `create_model`, or fields of the transformers configuration."""

    @property
    def folder_name(self) -> str:
        return f"{self.library}-{self.name}"


def timm(name: str, **options: Any) -> Architecture:
    return Architecture("timm", name, **options)


def hf(name: str, **options: Any) -> Architecture:
    return Architecture("hf", name, **options)


def depths(*counts: int) -> dict[str, Any]:
    return {"depths": counts}


# A family is a module of timm, or a design with a paper of its own within one.
TIMM = [
    timm("beit_base_patch16_224", dynamo=True, settings={"depth": 2}),
    timm("botnet26t_256"),
    timm("cait_xxs24_224", dynamo=True, settings={"depth": 3}),
    timm("caformer_s18", side=160),
    timm("coat_lite_tiny"),
    timm("coatnet_pico_rw_224"),
    timm("convit_tiny", settings={"depth": 4, "local_up_to_layer": 2}),
    timm("convmixer_1024_20_ks9_p14"),
    timm("convnextv2_atto", dynamo=True),
    timm("crossvit_tiny_240"),
    timm("cs3darknet_focus_s"),
    timm("csatv2", dynamo=True, side=256),
    timm("davit_tiny"),
    timm("deit_tiny_distilled_patch16_224", dynamic=True),
    timm("densenet121"),
    timm("dla46x_c"),
    timm("dpn48b"),
    timm("eca_halonext26ts", dynamo=True),
    timm("edgenext_xx_small"),
    timm("efficientformer_l1"),
    timm("efficientformerv2_s0"),
    timm("efficientnet_cc_b0_4e"),
    timm("efficientvit_b0", dynamo=True),
    timm("efficientvit_m0"),
    timm("ese_vovnet19b_dw", dynamo=True),
    timm("eva02_tiny_patch14_224", dynamo=True, settings={"depth": 3}),
    timm("fasternet_t0", dynamo=True),
    timm("fastvit_t8"),
    timm("focalnet_tiny_srf"),
    timm("gcvit_xxtiny"),
    timm("ghostnetv2_100"),
    timm("gmlp_ti16_224"),
    timm("hardcorenas_a", dynamic=True),
    timm("hgnetv2_b0"),
    timm("hiera_tiny_224"),
    timm("hrnet_w18_small"),
    timm("inception_next_atto", dynamo=True),
    timm("inception_resnet_v2", side=171),
    timm("inception_v3"),
    timm("inception_v4", side=171),
    timm("lambda_resnet26t"),
    timm("legacy_seresnet18", dynamo=True),
    timm("legacy_xception"),
    timm("levit_128s"),
    timm("mambaout_femto"),
    timm("maxvit_pico_rw_256"),
    timm("mixer_s32_224", dynamo=True),
    timm("mixnet_s"),
    timm("mnasnet_small", dynamic=True),
    timm("mobilenetv3_small_050", dynamo=True),
    timm("mobilenetv4_hybrid_medium"),
    timm("mobileone_s0"),
    timm("mobilevit_xxs"),
    timm("mobilevitv2_050"),
    timm("mvitv2_tiny"),
    timm("naflexvit_base_patch16_gap", dynamo=True, side=224, settings={"depth": 2}),
    timm("nasnetalarge", side=107),
    timm("nest_tiny"),
    timm("nextvit_small"),
    timm("nf_regnet_b0"),
    timm("pit_ti_224", dynamo=True),
    timm("pnasnet5large", side=107),
    timm("poolformerv2_s12", dynamo=True),
    timm("pvt_v2_b0", dynamo=True),
    timm("rdnet_tiny"),
    timm("regnety_002", dynamo=True),
    timm("repghostnet_050"),
    timm("repvgg_a0", dynamo=True),
    timm("repvit_m0_9"),
    timm("res2net50_48w_2s"),
    timm("resmlp_12_224", dynamo=True),
    timm("resnest14d", dynamo=True),
    timm("resnet10t", dynamo=True, dynamic=True),
    timm("resnetv2_50d_evos"),
    timm("rexnet_100"),
    timm("sam2_hiera_tiny", side=224),
    timm("samvit_base_patch16_224", settings={"depth": 3, "global_attn_indexes": [2]}),
    timm("selecsls42", dynamic=True),
    timm("sequencer2d_s", settings={"layers": [1, 1, 1, 1]}),
    timm("shvit_s1"),
    timm("skresnet18"),
    timm("starnet_s050", dynamo=True),
    timm("swiftformer_xs"),
    timm("swin_tiny_patch4_window7_224", dynamo=True, settings=depths(2, 2, 2, 1)),
    timm("swinv2_cr_tiny_224", settings=depths(2, 2, 2, 1)),
    timm("swinv2_tiny_window8_256", settings=depths(2, 2, 2, 1)),
    timm("tf_efficientnet_lite0"),
    timm("tiny_vit_5m_224"),
    timm("tnt_s_patch16_224", settings={"depth": 3}),
    timm("tresnet_m"),
    timm("twins_svt_small", settings=depths(2, 2, 2, 2)),
    timm("vgg11", dynamo=True, settings={"num_classes": 100, "mlp_ratio": 0.25}),
    timm("visformer_tiny"),
    timm("vit_relpos_small_patch16_224", settings={"depth": 3}),
    timm("vit_tiny_patch16_224", dynamo=True, dynamic=True, settings={"depth": 3}),
    timm("vit_tiny_r_s16_p8_224", dynamo=True, settings={"depth": 3}),
    timm("vitamin_small_224", settings={"depth": 2}),
    timm("volo_d1_224", dynamo=True),
    timm("xception41", side=171),
    timm("xcit_nano_12_p16_224", settings={"depth": 4}),
]

SMALL_DECODER = {
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
}
SMALL_TRANSLATOR = {"d_model": 512, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048}

TRANSFORMERS = [
    hf("albert", dynamic=True, settings={"hidden_size": 768, "intermediate_size": 3072}),
    hf("bloom", dynamic=True, settings={"hidden_size": 512}),
    hf("clip_text_model", dynamo=True),
    hf("convbert"),
    hf(
        "deberta-v2",
        dynamic=True,
        settings={
            "hidden_size": 768,
            "intermediate_size": 3072,
            "relative_attention": True,
            "position_buckets": 256,
            "pos_att_type": ["p2c", "c2p"],
        },
    ),
    hf("distilbert", dynamo=True, dynamic=True),
    hf("electra", dynamic=True),
    hf("falcon", settings={"hidden_size": 512, "num_attention_heads": 8, "ffn_hidden_size": 2048}),
    hf("gemma2", dynamo=True, settings=SMALL_DECODER),
    hf(
        "gpt_neox",
        dynamic=True,
        settings={"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8},
    ),
    hf("gptj", settings={"n_embd": 512, "n_head": 8, "rotary_dim": 32}),
    hf("llama", dynamo=True, dynamic=True, settings=SMALL_DECODER),
    hf("marian", dynamic=True, settings=SMALL_TRANSLATOR),
    hf("mobilebert"),
    hf("modernbert", dynamo=True),
    hf("mpnet", dynamic=True),
    hf("opt", dynamic=True),
    hf("qwen3", dynamic=True, settings=SMALL_DECODER),
    hf("roformer"),
    hf("squeezebert"),
    hf("t5", dynamo=True),
    hf("xlnet", settings={"d_model": 512, "n_head": 8, "d_inner": 2048}),
    hf("dinov2", dynamo=True),
    hf("detr"),
    hf("segformer", dynamic=True),
    hf("yolos", settings={"image_size": [224, 320]}),
    hf("audio-spectrogram-transformer", dynamo=True, settings={"max_length": 256}),
    hf("wav2vec2-conformer"),
    hf("wavlm", dynamic=True),
    hf("whisper", dynamo=True, settings={"max_source_positions": 300}),
]

ARCHITECTURES = [*TIMM, *TRANSFORMERS]
