-- Which of a cluster's launchers serves it. The others stand by.
CREATE TABLE leases (
    cluster text PRIMARY KEY,
    launcher text NOT NULL,
    renewed_at timestamptz NOT NULL
);
