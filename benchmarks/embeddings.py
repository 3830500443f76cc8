"""Real embeddings: the 30,522 token vectors of a public model, a download of 90 MB.

The model is all-MiniLM-L6-v2 by Sentence Transformers, under the Apache 2.0 licence.
"""

from functools import cache

from huggingface_hub import hf_hub_download
from safetensors import safe_open

from benchmarks.workloads import density, lloyd, nearest_neighbours, silhouette


@cache
def tokens():
    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    with safe_open(path, "np") as weights:
        return weights.get_tensor("embeddings.word_embeddings.weight").astype(float)


WORKLOADS = {
    "k-NN, 2k queries": lambda s: nearest_neighbours(s, tokens(), 2000),
    "k-NN, 10k queries": lambda s: nearest_neighbours(s, tokens(), 10_000),
    "k-NN, cosine, 2k queries": lambda s: nearest_neighbours(s, tokens(), 2000, metric="cosine"),
    "Lloyd, k=50": lambda s: lloyd(s, tokens(), 50, max_iter=50),
    "DBSCAN": lambda s: density(s, tokens(), core_share=0.3),
    "Silhouette, 15k rows": lambda s: silhouette(s, tokens()[::2].copy()),
}


def run(bench):
    bench.compare_all("Token embeddings, 30,522 x 384", WORKLOADS)
