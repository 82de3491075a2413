from zsl.classifier import mask_out


def refined_scores(classifier, embeddings, allowed):
    return mask_out(classifier.scores(embeddings), allowed)
