-- A link that signs a browser in, once.
CREATE TABLE sign_in_links (
    sha256 text PRIMARY KEY,
    token_id text COLLATE "C" NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- A signed-in browser, which must show both its cookie and its proof. It holds while its token does.
CREATE TABLE sign_ins (
    proof_sha256 text PRIMARY KEY,
    cookie_sha256 text NOT NULL UNIQUE,
    token_id text COLLATE "C" NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE INDEX sign_ins_by_token ON sign_ins (token_id, expires_at);
