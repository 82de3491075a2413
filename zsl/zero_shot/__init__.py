"""From descriptions and photos to a calibrated classifier. Tensors in, tensors out: no file is touched."""
