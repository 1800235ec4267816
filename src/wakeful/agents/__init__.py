"""What makes an agent last: profiles, skills, memory and records."""
