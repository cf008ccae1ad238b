"""Small transformers models with random weights."""

import torch
import transformers

import x2gen
from support.conversions import assert_same, import_package, new_folder, to_paddle

_SIZES = {
    1: "num_hidden_layers encoder_layers decoder_layers",
    2: "num_attention_heads num_key_value_heads encoder_attention_heads "
    "decoder_attention_heads num_experts_per_tok linear_num_key_heads "
    "linear_num_value_heads",
    4: "num_experts",
    8: "head_dim linear_key_head_dim linear_value_head_dim",
    16: "hidden_size d_model intermediate_size encoder_ffn_dim decoder_ffn_dim "
    "moe_intermediate_size shared_expert_intermediate_size",
    100: "vocab_size",
}


def tiny(name, kind=transformers.AutoModelForCausalLM, **settings):
    """Its weights are large, so that its tokens depend on all that came before."""
    usual = transformers.AutoConfig.for_model(name).to_dict()
    sizes = {k: n for n, keys in _SIZES.items() for k in keys.split() if k in usual}
    if "layer_types" in settings:
        sizes["num_hidden_layers"] = len(settings["layer_types"])
    torch.manual_seed(0)
    model = kind.from_config(
        transformers.AutoConfig.for_model(name, **sizes | settings)
    )
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=0.4)
    if model.can_generate():
        model.generation_config = transformers.GenerationConfig(
            pad_token_id=0, eos_token_id=3, decoder_start_token_id=1
        )
    return model.eval()


def converted(model, *example, **options):
    folder = new_folder() / "package"
    x2gen.convert(model, folder, *example, **options)
    return import_package(folder).load()


def prompt(batch, length):
    """Each later row has one more pad on its left."""
    mask = (torch.arange(length) >= torch.arange(batch)[:, None]).long()
    draws = torch.Generator().manual_seed(length)
    ids = torch.randint(5, 90, (batch, length), generator=draws)
    return {"input_ids": ids * mask, "attention_mask": mask}


def same_tokens(model, package, inputs, **options):
    arguments = {"max_new_tokens": 6, **inputs, **options}
    assert_same(package.generate(**to_paddle(arguments)), model.generate(**arguments))
