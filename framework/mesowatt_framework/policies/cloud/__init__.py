"""`cheapest`, the policy for elastic clusters. docs/cloud.md gives its rules."""
