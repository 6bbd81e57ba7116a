"""Asks a live master how it is."""

import grpc

from mesowatt_core.messages.status import Status
from mesowatt_protos import channels, status_pb2, status_pb2_grpc
from mesowatt_protos.access import Address, Credentials
from mesowatt_protos.codec import decoder

TIMEOUT_S = 20.0


async def fetch_status(address: Address, credentials: Credentials) -> Status:
    """Raises a MesowattError if no master answers there, or it refuses."""
    async with channels.dial(address, credentials) as channel:
        ask = status_pb2_grpc.OperatorStub(channel).GetStatus  # type: ignore[no-untyped-call]
        try:
            answer = await ask(
                status_pb2.StatusRequest(), metadata=channels.metadata(credentials), timeout=TIMEOUT_S
            )
        except grpc.aio.AioRpcError as error:
            raise channels.refusal(error, address) or channels.no_master(error, address) from None
    status: Status = decoder(Status, answer.DESCRIPTOR)(answer)
    return status
