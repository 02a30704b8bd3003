"""The operator's side: interventions, reports and housekeeping."""
