from gpureduce._proto import reduce_pb2 as _reduce_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Dataset(_message.Message):
    __slots__ = ("name", "dtype", "shape", "file", "ttl_seconds", "address", "instance_id", "signature", "dims", "attrs", "missing", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    TTL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    DIMS_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: _reduce_pb2.DType
    shape: _containers.RepeatedScalarFieldContainer[int]
    file: bool
    ttl_seconds: float
    address: str
    instance_id: str
    signature: str
    dims: _containers.RepeatedScalarFieldContainer[str]
    attrs: _containers.RepeatedCompositeFieldContainer[Attribute]
    missing: _reduce_pb2.Array
    text: bool
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[_reduce_pb2.DType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., file: bool = ..., ttl_seconds: _Optional[float] = ..., address: _Optional[str] = ..., instance_id: _Optional[str] = ..., signature: _Optional[str] = ..., dims: _Optional[_Iterable[str]] = ..., attrs: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., missing: _Optional[_Union[_reduce_pb2.Array, _Mapping]] = ..., text: bool = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("name", "text", "numbers", "json")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    name: str
    text: str
    numbers: _reduce_pb2.Array
    json: str
    def __init__(self, name: _Optional[str] = ..., text: _Optional[str] = ..., numbers: _Optional[_Union[_reduce_pb2.Array, _Mapping]] = ..., json: _Optional[str] = ...) -> None: ...

class PutHeader(_message.Message):
    __slots__ = ("name", "array", "ttl_seconds", "upload_id", "range_begin", "range_end", "instance_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    TTL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_ID_FIELD_NUMBER: _ClassVar[int]
    RANGE_BEGIN_FIELD_NUMBER: _ClassVar[int]
    RANGE_END_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    array: _reduce_pb2.Array
    ttl_seconds: float
    upload_id: str
    range_begin: int
    range_end: int
    instance_id: str
    def __init__(self, name: _Optional[str] = ..., array: _Optional[_Union[_reduce_pb2.Array, _Mapping]] = ..., ttl_seconds: _Optional[float] = ..., upload_id: _Optional[str] = ..., range_begin: _Optional[int] = ..., range_end: _Optional[int] = ..., instance_id: _Optional[str] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("header", "chunk", "shared")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    header: PutHeader
    chunk: bytes
    shared: _reduce_pb2.SharedBytes
    def __init__(self, header: _Optional[_Union[PutHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., shared: _Optional[_Union[_reduce_pb2.SharedBytes, _Mapping]] = ...) -> None: ...

class PutResponse(_message.Message):
    __slots__ = ("dataset", "complete")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    dataset: Dataset
    complete: bool
    def __init__(self, dataset: _Optional[_Union[Dataset, _Mapping]] = ..., complete: bool = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("name", "instance_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    instance_id: str
    def __init__(self, name: _Optional[str] = ..., instance_id: _Optional[str] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("datasets", "of_newer_types")
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    OF_NEWER_TYPES_FIELD_NUMBER: _ClassVar[int]
    datasets: _containers.RepeatedCompositeFieldContainer[Dataset]
    of_newer_types: _containers.RepeatedCompositeFieldContainer[Dataset]
    def __init__(self, datasets: _Optional[_Iterable[_Union[Dataset, _Mapping]]] = ..., of_newer_types: _Optional[_Iterable[_Union[Dataset, _Mapping]]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("name", "instance_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    instance_id: str
    def __init__(self, name: _Optional[str] = ..., instance_id: _Optional[str] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListFilesRequest(_message.Message):
    __slots__ = ("prefix", "page_token")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    page_token: str
    def __init__(self, prefix: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListFilesResponse(_message.Message):
    __slots__ = ("datasets", "next_page_token")
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    datasets: _containers.RepeatedCompositeFieldContainer[Dataset]
    next_page_token: str
    def __init__(self, datasets: _Optional[_Iterable[_Union[Dataset, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetGroupRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("variables", "attrs")
    class Variable(_message.Message):
        __slots__ = ("name", "dataset", "error")
        NAME_FIELD_NUMBER: _ClassVar[int]
        DATASET_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        name: str
        dataset: Dataset
        error: str
        def __init__(self, name: _Optional[str] = ..., dataset: _Optional[_Union[Dataset, _Mapping]] = ..., error: _Optional[str] = ...) -> None: ...
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    variables: _containers.RepeatedCompositeFieldContainer[Group.Variable]
    attrs: _containers.RepeatedCompositeFieldContainer[Attribute]
    def __init__(self, variables: _Optional[_Iterable[_Union[Group.Variable, _Mapping]]] = ..., attrs: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("dataset", "first")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    dataset: _reduce_pb2.DatasetSlice
    first: int
    def __init__(self, dataset: _Optional[_Union[_reduce_pb2.DatasetSlice, _Mapping]] = ..., first: _Optional[int] = ...) -> None: ...

class FetchResponse(_message.Message):
    __slots__ = ("array", "texts", "version")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    array: _reduce_pb2.Array
    texts: _containers.RepeatedScalarFieldContainer[str]
    version: int
    def __init__(self, array: _Optional[_Union[_reduce_pb2.Array, _Mapping]] = ..., texts: _Optional[_Iterable[str]] = ..., version: _Optional[int] = ...) -> None: ...
