from tests.support.sites import conditional, rss


async def test_the_service_resumes_tls_and_a_command_does_not(serve, make_app, make_site):
    site = make_site(certificate="a.test")
    site["/feed.xml"] = conditional(rss("a"))
    command = await make_app()
    await command.import_(site.url(host="a.test"))
    assert await command.poll() + await command.poll() == ["updated", "not_modified"]
    assert site.tls.session_stats()["hits"] == 0

    service = await serve(polls=True)
    for _ in range(3):
        await service.poll()
    assert len(site.requests()) == 5 and site.tls.session_stats()["hits"] == 2
