"""The light child that posts webhooks and pings the heartbeat monitor."""
