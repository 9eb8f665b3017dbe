# The libraries that users have, which tests/python runs with. ./run creates it in .env-users/.
# Arrow and PyTorch need other versions of gRPC and protobuf than the build, so it is kept apart.
name: gpureduce-users
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # What the client needs
  - grpcio
  - protobuf
  - numpy=2
  - ml_dtypes
  # What users hand to it
  - pandas>=3
  - pyarrow
  - polars
  - xarray
  - netcdf4
  - h5py
  - zarr
  - matplotlib-base
  - dask-core
  - distributed>=2025
  - pytorch=*=cpu_generic*
  - safetensors
  # Tests, and the servers that they start
  - postgresql
  - seaweedfs
  - pytest
  - hypothesis
  - pip
  # Peers
  - python-duckdb
  - flox
