"""Runs code in Jupyter kernels, for Glac's `/code` and `/contexts` routes.

The host starts `glac-code` as an ordinary command for each call, with one line of JSON as its
input. That joins it to the server here, which answers in lines of JSON and hangs up. So the code
has that command's variables, and its output is kept and resumed as any command's is.

    {"version": 1, "op": "run", "context", "code", "timeout_ms", "chdir",
     "chdir_first", "must_exist", "greets"}
        {"stdout": TEXT}, {"stderr": TEXT} and {"result": {…}}, and last {"end": {…}}
    {"version": 1, "op": "list"}                    {"contexts": [CONTEXT, …]}
    {"version": 1, "op": "interrupt", "context"}    {"context": CONTEXT}
    {"version": 1, "op": "delete", "context"}       {"deleted": NAME}
    {"version": 1, "op": "warm"}                    {}

Any of them may get {"refused": MESSAGE} or {"missing": MESSAGE} instead. A server lives on in
sleeping sandboxes, so the host must go on speaking each version.
"""
