"""Package metadata."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent


def read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


EXTRAS = {
    "jax": ["jax"],
    "torch": ["torch"],
    "plots": ["matplotlib>=3.7"],
    "export": ["ai-edge-litert", "onnxruntime", "tf2onnx>=1.17"],
    "tuning": ["optuna>=4"],
    "benchmarks": [
        "catboost",
        "psutil",
        "rtdl_num_embeddings==0.0.12",
        "rtdl_revisiting_models==0.0.2",
        "tabm==0.0.3",
        "xgboost-cpu; platform_system != 'Darwin'",
        "xgboost; platform_system == 'Darwin'",
    ],
    "test": [
        "hypothesis",
        "mypy",
        "polars",
        "pyarrow",
        "pytest",
        "pytest-xdist",
        "ruff",
        "shap",
    ],
}
EXTRAS["dev"] = sorted({name for names in EXTRAS.values() for name in names})

setup(
    name="keras-numembed",
    version=re.findall(r'__version__ = "(.+)"', read("keras_numembed/version.py"))[0],
    description="Embeddings for numerical features in tabular deep learning, for Keras 3",
    long_description=read("README.md"),
    long_description_content_type="text/markdown",
    license="MIT",
    packages=find_packages(include=["keras_numembed*"]),
    package_data={"keras_numembed": ["py.typed"]},
    python_requires=">=3.10",
    install_requires=re.findall(r"^[^#\s].*", read("requirements.txt"), re.MULTILINE),
    extras_require=EXTRAS,
    classifiers=[
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
)
