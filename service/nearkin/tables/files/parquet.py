from nearkin.errors import UnsupportedMedia


def read_parquet(upload, options, ids):
    raise UnsupportedMedia("This kind of file cannot be read yet.")
