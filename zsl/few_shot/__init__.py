"""Training and scoring on episodes. Tensors in, tensors out: no file is touched."""
