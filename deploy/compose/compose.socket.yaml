# Serves a Unix socket with shared memory too. A service that mounts its directory, as the load
# generators do here, has the server as a sidecar. To share it with the whole host, set
# $GPUREDUCE_SOCKET_DIR to the absolute path of a directory that user 65532 can write to.
x-client: &client
  environment:
    GPUREDUCE_SERVER: unix:/run/gpureduce/gpureduce.sock
  volumes:
    - ${GPUREDUCE_SOCKET_DIR:-socket}:/run/gpureduce:ro

services:
  server:
    environment:
      GPUREDUCE_UNIX_SOCKET: /run/gpureduce/gpureduce.sock
    volumes:
      - ${GPUREDUCE_SOCKET_DIR:-socket}:/run/gpureduce

  load-small: *client
  load-large: *client

volumes:
  socket:
