"""The convpool service. All of it is internal, but for `convpool_server.app.create_app`."""
