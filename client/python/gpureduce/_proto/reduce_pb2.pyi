from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DTYPE_UNSPECIFIED: _ClassVar[DType]
    DTYPE_FLOAT16: _ClassVar[DType]
    DTYPE_BFLOAT16: _ClassVar[DType]
    DTYPE_FLOAT32: _ClassVar[DType]
    DTYPE_FLOAT64: _ClassVar[DType]
    DTYPE_INT8: _ClassVar[DType]
    DTYPE_INT16: _ClassVar[DType]
    DTYPE_INT32: _ClassVar[DType]
    DTYPE_INT64: _ClassVar[DType]
    DTYPE_UINT8: _ClassVar[DType]
    DTYPE_UINT16: _ClassVar[DType]
    DTYPE_UINT32: _ClassVar[DType]
    DTYPE_UINT64: _ClassVar[DType]
    DTYPE_FLOAT8_E4M3FN: _ClassVar[DType]
    DTYPE_FLOAT8_E5M2: _ClassVar[DType]

class Statistic(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATISTIC_UNSPECIFIED: _ClassVar[Statistic]
    STATISTIC_COUNT: _ClassVar[Statistic]
    STATISTIC_SUM: _ClassVar[Statistic]
    STATISTIC_MEAN: _ClassVar[Statistic]
    STATISTIC_VAR: _ClassVar[Statistic]
    STATISTIC_STD: _ClassVar[Statistic]
    STATISTIC_NORM: _ClassVar[Statistic]
    STATISTIC_MIN: _ClassVar[Statistic]
    STATISTIC_MAX: _ClassVar[Statistic]
    STATISTIC_ARGMIN: _ClassVar[Statistic]
    STATISTIC_ARGMAX: _ClassVar[Statistic]
    STATISTIC_QUANTILE: _ClassVar[Statistic]
    STATISTIC_RMS: _ClassVar[Statistic]
    STATISTIC_COUNT_NONZERO: _ClassVar[Statistic]
    STATISTIC_COUNT_INF: _ClassVar[Statistic]
    STATISTIC_COUNT_NAN: _ClassVar[Statistic]
    STATISTIC_COV: _ClassVar[Statistic]
    STATISTIC_CORR: _ClassVar[Statistic]
    STATISTIC_SLOPE: _ClassVar[Statistic]
    STATISTIC_INTERCEPT: _ClassVar[Statistic]
DTYPE_UNSPECIFIED: DType
DTYPE_FLOAT16: DType
DTYPE_BFLOAT16: DType
DTYPE_FLOAT32: DType
DTYPE_FLOAT64: DType
DTYPE_INT8: DType
DTYPE_INT16: DType
DTYPE_INT32: DType
DTYPE_INT64: DType
DTYPE_UINT8: DType
DTYPE_UINT16: DType
DTYPE_UINT32: DType
DTYPE_UINT64: DType
DTYPE_FLOAT8_E4M3FN: DType
DTYPE_FLOAT8_E5M2: DType
STATISTIC_UNSPECIFIED: Statistic
STATISTIC_COUNT: Statistic
STATISTIC_SUM: Statistic
STATISTIC_MEAN: Statistic
STATISTIC_VAR: Statistic
STATISTIC_STD: Statistic
STATISTIC_NORM: Statistic
STATISTIC_MIN: Statistic
STATISTIC_MAX: Statistic
STATISTIC_ARGMIN: Statistic
STATISTIC_ARGMAX: Statistic
STATISTIC_QUANTILE: Statistic
STATISTIC_RMS: Statistic
STATISTIC_COUNT_NONZERO: Statistic
STATISTIC_COUNT_INF: Statistic
STATISTIC_COUNT_NAN: Statistic
STATISTIC_COV: Statistic
STATISTIC_CORR: Statistic
STATISTIC_SLOPE: Statistic
STATISTIC_INTERCEPT: Statistic

class Array(_message.Message):
    __slots__ = ("dtype", "shape", "data", "float32_values", "float64_values", "int64_values", "uint64_values")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    FLOAT32_VALUES_FIELD_NUMBER: _ClassVar[int]
    FLOAT64_VALUES_FIELD_NUMBER: _ClassVar[int]
    INT64_VALUES_FIELD_NUMBER: _ClassVar[int]
    UINT64_VALUES_FIELD_NUMBER: _ClassVar[int]
    dtype: DType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    float32_values: _containers.RepeatedScalarFieldContainer[float]
    float64_values: _containers.RepeatedScalarFieldContainer[float]
    int64_values: _containers.RepeatedScalarFieldContainer[int]
    uint64_values: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[_Union[DType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., float32_values: _Optional[_Iterable[float]] = ..., float64_values: _Optional[_Iterable[float]] = ..., int64_values: _Optional[_Iterable[int]] = ..., uint64_values: _Optional[_Iterable[int]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("offset", "shape")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    offset: _containers.RepeatedScalarFieldContainer[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, offset: _Optional[_Iterable[int]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Index(_message.Message):
    __slots__ = ("position", "range", "ellipsis", "positions")
    class Range(_message.Message):
        __slots__ = ("start", "stop", "step")
        START_FIELD_NUMBER: _ClassVar[int]
        STOP_FIELD_NUMBER: _ClassVar[int]
        STEP_FIELD_NUMBER: _ClassVar[int]
        start: int
        stop: int
        step: int
        def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ..., step: _Optional[int] = ...) -> None: ...
    class Ellipsis(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    class Positions(_message.Message):
        __slots__ = ("positions",)
        POSITIONS_FIELD_NUMBER: _ClassVar[int]
        positions: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, positions: _Optional[_Iterable[int]] = ...) -> None: ...
    POSITION_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    ELLIPSIS_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    position: int
    range: Index.Range
    ellipsis: Index.Ellipsis
    positions: Index.Positions
    def __init__(self, position: _Optional[int] = ..., range: _Optional[_Union[Index.Range, _Mapping]] = ..., ellipsis: _Optional[_Union[Index.Ellipsis, _Mapping]] = ..., positions: _Optional[_Union[Index.Positions, _Mapping]] = ...) -> None: ...

class DatasetSlice(_message.Message):
    __slots__ = ("name", "slice", "instance_id", "signature", "reshape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    slice: _containers.RepeatedCompositeFieldContainer[Index]
    instance_id: str
    signature: str
    reshape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., slice: _Optional[_Iterable[_Union[Index, _Mapping]]] = ..., instance_id: _Optional[str] = ..., signature: _Optional[str] = ..., reshape: _Optional[_Iterable[int]] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ("array", "dataset", "streamed")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    STREAMED_FIELD_NUMBER: _ClassVar[int]
    array: Array
    dataset: DatasetSlice
    streamed: bool
    def __init__(self, array: _Optional[_Union[Array, _Mapping]] = ..., dataset: _Optional[_Union[DatasetSlice, _Mapping]] = ..., streamed: bool = ...) -> None: ...

class Histogram(_message.Message):
    __slots__ = ("edges", "bins", "low", "high")
    EDGES_FIELD_NUMBER: _ClassVar[int]
    BINS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    edges: _containers.RepeatedScalarFieldContainer[float]
    bins: int
    low: float
    high: float
    def __init__(self, edges: _Optional[_Iterable[float]] = ..., bins: _Optional[int] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class ReduceRequest(_message.Message):
    __slots__ = ("array", "statistics", "axis", "keepdims", "skipna", "ddof", "result_dtype", "segment_size", "offsets", "by_axis", "return_state", "part", "dataset", "groups", "num_groups", "weights", "missing", "valid_range", "histogram", "quantiles", "where", "absolute", "minus", "other")
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    KEEPDIMS_FIELD_NUMBER: _ClassVar[int]
    SKIPNA_FIELD_NUMBER: _ClassVar[int]
    DDOF_FIELD_NUMBER: _ClassVar[int]
    RESULT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_SIZE_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    BY_AXIS_FIELD_NUMBER: _ClassVar[int]
    RETURN_STATE_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    NUM_GROUPS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    VALID_RANGE_FIELD_NUMBER: _ClassVar[int]
    HISTOGRAM_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    ABSOLUTE_FIELD_NUMBER: _ClassVar[int]
    MINUS_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    array: Array
    statistics: _containers.RepeatedScalarFieldContainer[Statistic]
    axis: _containers.RepeatedScalarFieldContainer[int]
    keepdims: bool
    skipna: bool
    ddof: int
    result_dtype: DType
    segment_size: int
    offsets: _containers.RepeatedScalarFieldContainer[int]
    by_axis: int
    return_state: bool
    part: Part
    dataset: DatasetSlice
    groups: Operand
    num_groups: int
    weights: Operand
    missing: Array
    valid_range: Array
    histogram: Histogram
    quantiles: _containers.RepeatedScalarFieldContainer[float]
    where: Operand
    absolute: bool
    minus: Operand
    other: Operand
    def __init__(self, array: _Optional[_Union[Array, _Mapping]] = ..., statistics: _Optional[_Iterable[_Union[Statistic, str]]] = ..., axis: _Optional[_Iterable[int]] = ..., keepdims: bool = ..., skipna: bool = ..., ddof: _Optional[int] = ..., result_dtype: _Optional[_Union[DType, str]] = ..., segment_size: _Optional[int] = ..., offsets: _Optional[_Iterable[int]] = ..., by_axis: _Optional[int] = ..., return_state: bool = ..., part: _Optional[_Union[Part, _Mapping]] = ..., dataset: _Optional[_Union[DatasetSlice, _Mapping]] = ..., groups: _Optional[_Union[Operand, _Mapping]] = ..., num_groups: _Optional[int] = ..., weights: _Optional[_Union[Operand, _Mapping]] = ..., missing: _Optional[_Union[Array, _Mapping]] = ..., valid_range: _Optional[_Union[Array, _Mapping]] = ..., histogram: _Optional[_Union[Histogram, _Mapping]] = ..., quantiles: _Optional[_Iterable[float]] = ..., where: _Optional[_Union[Operand, _Mapping]] = ..., absolute: bool = ..., minus: _Optional[_Union[Operand, _Mapping]] = ..., other: _Optional[_Union[Operand, _Mapping]] = ...) -> None: ...

class SharedBytes(_message.Message):
    __slots__ = ("offset", "size")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    offset: int
    size: int
    def __init__(self, offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("statistic", "array", "repeats", "shared")
    STATISTIC_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    statistic: Statistic
    array: Array
    repeats: int
    shared: SharedBytes
    def __init__(self, statistic: _Optional[_Union[Statistic, str]] = ..., array: _Optional[_Union[Array, _Mapping]] = ..., repeats: _Optional[int] = ..., shared: _Optional[_Union[SharedBytes, _Mapping]] = ...) -> None: ...

class ReduceResponse(_message.Message):
    __slots__ = ("results", "state")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    state: bytes
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., state: _Optional[bytes] = ...) -> None: ...

class JobHeader(_message.Message):
    __slots__ = ("id", "request")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    id: int
    request: ReduceRequest
    def __init__(self, id: _Optional[int] = ..., request: _Optional[_Union[ReduceRequest, _Mapping]] = ...) -> None: ...

class JobEnd(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Frame(_message.Message):
    __slots__ = ("header", "chunk", "end", "offsets", "groups", "weights", "where", "minus", "other", "shared")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    MINUS_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    header: JobHeader
    chunk: bytes
    end: JobEnd
    offsets: bytes
    groups: bytes
    weights: bytes
    where: bytes
    minus: bytes
    other: bytes
    shared: SharedBytes
    def __init__(self, header: _Optional[_Union[JobHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ..., end: _Optional[_Union[JobEnd, _Mapping]] = ..., offsets: _Optional[bytes] = ..., groups: _Optional[bytes] = ..., weights: _Optional[bytes] = ..., where: _Optional[bytes] = ..., minus: _Optional[bytes] = ..., other: _Optional[bytes] = ..., shared: _Optional[_Union[SharedBytes, _Mapping]] = ...) -> None: ...

class ReduceStreamRequest(_message.Message):
    __slots__ = ("frames",)
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    frames: _containers.RepeatedCompositeFieldContainer[Frame]
    def __init__(self, frames: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ...) -> None: ...

class JobStatus(_message.Message):
    __slots__ = ("code", "message", "retryable", "outputs_that_fit")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRYABLE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_THAT_FIT_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    retryable: bool
    outputs_that_fit: int
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., retryable: bool = ..., outputs_that_fit: _Optional[int] = ...) -> None: ...

class JobReply(_message.Message):
    __slots__ = ("id", "results", "state", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: int
    results: _containers.RepeatedCompositeFieldContainer[Result]
    state: bytes
    status: JobStatus
    def __init__(self, id: _Optional[int] = ..., results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., state: _Optional[bytes] = ..., status: _Optional[_Union[JobStatus, _Mapping]] = ...) -> None: ...

class ReduceStreamResponse(_message.Message):
    __slots__ = ("replies",)
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    replies: _containers.RepeatedCompositeFieldContainer[JobReply]
    def __init__(self, replies: _Optional[_Iterable[_Union[JobReply, _Mapping]]] = ...) -> None: ...

class Finish(_message.Message):
    __slots__ = ("statistics", "ddof", "result_dtype")
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    DDOF_FIELD_NUMBER: _ClassVar[int]
    RESULT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    statistics: _containers.RepeatedScalarFieldContainer[Statistic]
    ddof: int
    result_dtype: DType
    def __init__(self, statistics: _Optional[_Iterable[_Union[Statistic, str]]] = ..., ddof: _Optional[int] = ..., result_dtype: _Optional[_Union[DType, str]] = ...) -> None: ...

class MergeRequest(_message.Message):
    __slots__ = ("state", "more", "finish")
    STATE_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    state: bytes
    more: bool
    finish: Finish
    def __init__(self, state: _Optional[bytes] = ..., more: bool = ..., finish: _Optional[_Union[Finish, _Mapping]] = ...) -> None: ...

class MergeResponse(_message.Message):
    __slots__ = ("results", "state")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    state: bytes
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., state: _Optional[bytes] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_message_bytes", "max_streams", "max_jobs_per_stream", "max_outputs", "max_state_bytes", "max_queue_bytes", "max_dataset_bytes")
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_STREAMS_FIELD_NUMBER: _ClassVar[int]
    MAX_JOBS_PER_STREAM_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    MAX_STATE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_QUEUE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_DATASET_BYTES_FIELD_NUMBER: _ClassVar[int]
    max_message_bytes: int
    max_streams: int
    max_jobs_per_stream: int
    max_outputs: int
    max_state_bytes: int
    max_queue_bytes: int
    max_dataset_bytes: int
    def __init__(self, max_message_bytes: _Optional[int] = ..., max_streams: _Optional[int] = ..., max_jobs_per_stream: _Optional[int] = ..., max_outputs: _Optional[int] = ..., max_state_bytes: _Optional[int] = ..., max_queue_bytes: _Optional[int] = ..., max_dataset_bytes: _Optional[int] = ...) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "backend", "device", "kernel_mode", "limits", "address", "instance_id")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    KERNEL_MODE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    version: str
    backend: str
    device: str
    kernel_mode: str
    limits: Limits
    address: str
    instance_id: str
    def __init__(self, version: _Optional[str] = ..., backend: _Optional[str] = ..., device: _Optional[str] = ..., kernel_mode: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., address: _Optional[str] = ..., instance_id: _Optional[str] = ...) -> None: ...
