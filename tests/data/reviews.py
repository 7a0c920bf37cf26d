"""Made-up reviews, whose words tell their label."""

import numpy as np
import pandas as pd

VOCABULARIES = {
    "English": [
        [
            "great",
            "tasty",
            "fresh",
            "lovely",
            "crisp",
            "sweet",
            "stale",
            "awful",
            "broken",
            "bitter",
            "mouldy",
            "bland",
        ],
        ["the", "this", "soup", "tea", "was", "is", "and", "very", "quite", "box", "came", "we"],
    ],
    "Russian": [
        ["вкусный", "свежий", "отличный", "ужасный", "горький", "плохой"],
        ["это", "чай", "был", "и", "очень", "суп"],
    ],
    "Hindi": [
        ["अच्छा", "ताज़ा", "मीठा", "बुरा", "बासी", "कड़वा"],
        ["यह", "चाय", "था", "और", "बहुत", "खाना"],
    ],
    "Chinese": [
        ["好吃", "新鲜", "很棒", "难吃", "过期", "太苦"],
        ["这个", "茶", "真的", "我们", "觉得", "非常"],
    ],
}


def reviews(rows, seed, language="English"):
    """The first half of the telling words is good."""
    rng, (telling, common) = np.random.default_rng(seed), VOCABULARIES[language]
    is_good, half = rng.random(rows) < 0.5, len(telling) // 2
    texts = []
    for good in is_good:
        own = [
            telling[rng.integers(half) + half * (good == (rng.random() < 0.15))] for _ in range(3)
        ]
        words = rng.permutation([*own, *rng.choice(common, 6)])
        texts.append(("" if language == "Chinese" else " ").join(words))
    texts[::25] = [None] * len(texts[::25])
    frame = pd.DataFrame({"review": texts, "price": rng.uniform(1, 20, rows).round(2)})
    return frame, np.where(is_good, "good", "bad")
