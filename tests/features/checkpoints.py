"""Tiny random models, as `transformers` saves them."""

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_clip(folder):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, CLIPTokenizer

    letters = [chr(code) + end for code in range(33, 127) for end in ("", "</w>")]
    vocabulary = {token: id for id, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    text = SIZES | {"vocab_size": len(vocabulary), "bos_token_id": len(letters), "eos_token_id": len(letters) + 1}
    vision = SIZES | {"image_size": 32, "patch_size": 16}
    CLIPModel(CLIPConfig(text_config=text, vision_config=vision, projection_dim=12)).save_pretrained(folder)
    pictures = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    CLIPProcessor(pictures, CLIPTokenizer(vocabulary, [])).save_pretrained(folder)
    return folder
