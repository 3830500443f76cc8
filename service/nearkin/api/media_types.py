"""The media types of bodies and replies. Those of files that are read are in `readers`."""

JSON = "application/json"
MULTIPART = "multipart/form-data"
CSV = "text/csv"
HTML = "text/html"
GEOJSON = "application/geo+json"
PROBLEM = "application/problem+json"
