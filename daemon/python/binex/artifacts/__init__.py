from binex.artifacts.binary import is_binary_artifact, load_blob, make_binary_artifact, to_data_uri

__all__ = ["is_binary_artifact", "load_blob", "make_binary_artifact", "to_data_uri"]
