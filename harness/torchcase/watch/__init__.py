"""`torchcase run --watch`: reruns what an edit affects, on servers that stay warm."""
