"""receive_spans.py REPLY...: an OTLP/gRPC receiver that writes the names of the spans it accepts to spans.txt.

It gives the replies in turn. One is `accept`, `reject`, `throttle` or the name of a status, which goes in the trailers.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

replies = iter(sys.argv[1:])


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    def Export(self, request, context):
        reply = next(replies)
        context.send_initial_metadata([])
        if reply == "reject":
            rejected = {"rejected_spans": 1, "error_message": "too old"}
            return trace_service_pb2.ExportTraceServiceResponse(partial_success=rejected)
        if reply == "throttle":
            status = status_pb2.Status(code=8)
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": 1000}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            reply = "RESOURCE_EXHAUSTED"
        if reply != "accept":
            context.abort(grpc.StatusCode[reply], "not now")
        Path("spans.txt").write_text(" ".join(span.name for span in request.resource_spans[0].scope_spans[0].spans))
        return trace_service_pb2.ExportTraceServiceResponse()


server = grpc.server(ThreadPoolExecutor(1))
trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"http://127.0.0.1:{port}", flush=True)
server.wait_for_termination()
