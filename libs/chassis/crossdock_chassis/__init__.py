"""What every service stands on. `service.Service` is the way in."""
