"""What readers follow, their folders, marks and mutes, their timelines and front pages."""
