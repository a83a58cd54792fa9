# Runs each command in a new PowerShell (worker.ps1), keeps its output and holds its timeout.

$jobs = @{}
$spare = $null
$clock = [Diagnostics.Stopwatch]::StartNew()
$keptFor = 3600 * 1000
$keptInAll = 128MB

# On Windows, a program that inherited our stdin could hang behind our pending read of it.
function Start-Program($path, $arguments) {
    $info = [Diagnostics.ProcessStartInfo]::new($path, $arguments)
    $info.WorkingDirectory = $HOME
    $info.UseShellExecute = $false
    $info.CreateNoWindow = $true
    $info.RedirectStandardInput = $info.RedirectStandardOutput = $info.RedirectStandardError = $true
    [Diagnostics.Process]::Start($info)
}

function Start-Worker {
    $self = [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName
    Start-Program $self "-NoProfile -NonInteractive -Command `"$workerScript`""
}

function Start-Command($request, $forWorker) {
    $job = @{ Id = $request.job; Title = $request.title.Substring(1); Timeout = $request.timeout }
    $job.Status = @{ state = 'running'; notes = @(); owner = $request.owner; folder = $request.folder }
    $job.Since, $job.Keys = [DateTimeOffset]::UtcNow.ToUnixTimeSeconds(), @{}
    $job.Outputs = (New-Output), (New-Output)
    $job.Hashes = [Security.Cryptography.SHA256]::Create(), [Security.Cryptography.SHA256]::Create()
    $job.Sentinel = "$([char]30)$($request.sentinel) "
    if ($request.whole) { $job.Sent = 0, 0 }
    $worker, $script:spare = $spare, $null
    if (-not $worker -or $worker.HasExited) { $worker = Start-Worker }
    $job.Worker = $worker
    $job.Pipes = @{ Index = 0; Stream = $worker.StandardOutput.BaseStream },
        @{ Index = 1; Stream = $worker.StandardError.BaseStream }
    foreach ($pipe in $job.Pipes) {
        $pipe.Buffer = [byte[]]::new(65536)
        $pipe.Read = $pipe.Stream.ReadAsync($pipe.Buffer, 0, 65536)
    }
    $bytes = $latin1.GetBytes($forWorker)
    $job.Feed = $worker.StandardInput.BaseStream.WriteAsync($bytes, 0, $bytes.Length)
    $jobs[$job.Id] = $job
    $job
}

# Once for each key, since a request may come again after a lost link.
function Set-Deadline($job, $seconds, $key) {
    if ($job.Keys[$key] -or $job.Status.state -ne 'running') { return }
    $job.Keys[$key], $job.Deadline = $true, ((Get-Uptime) + $seconds)
    if ($job.Listed) { try { Write-About $job } catch {} }
}

# What every answer about it says.
function Get-Report($status, $deadline) {
    if (-not $deadline -or $status.state -ne 'running') { return $status }
    $status + @{ seconds_left = [Math]::Max([double]0, [double]($deadline - (Get-Uptime))) }
}

function Stop-Command($job, $why) {
    if ($job.Status.killed_by -or $job.Worker.HasExited) { return }
    $job.Status.killed_by = $why
    try {
        if ($PSVersionTable.PSVersion.Major -ge 7) { $job.Worker.Kill($true); return }
        $killer = Start-Program "$env:SystemRoot/System32/taskkill.exe" "/T /F /PID $($job.Worker.Id)"
        $null = $killer.StandardOutput.ReadToEndAsync()
        if ($complaint = $killer.StandardError.ReadToEnd()) { throw $complaint.Trim() }
    } catch { $job.Status.notes += "Some of its processes may run on: $($_.Exception.GetBaseException().Message)" }
}

# The model has its id, or the client has gone: from now on it is listed, and stored when it ends.
function Publish-Job($job) {
    if ($job.Listed -or $job.Expires -or $job.Stored) { return }
    $job.Listed, $job.Sent = $true, $null
    try { Open-Log $job } catch {}
    if ($job.Status.state -ne 'running') { Save-Job $job }
}

function Save-Job($job) {
    $isSmall = -not ($job.Outputs | Where-Object Size -GT (2 * $storedEnds))
    try { Close-Log $job } catch { $isSmall = $false }
    if ($job.Status.state -ne 'ended') { return }
    if ($isSmall) { $jobs.Remove($job.Id) } else { $job.Expires = $clock.ElapsedMilliseconds + $keptFor }
}

function Receive-Output($job, $pipe) {
    $read, $pipe.Read = $pipe.Read, $null
    if ($read.IsFaulted -or -not $read.Result) { $pipe.Stream.Close(); return }
    $text = $latin1.GetString($pipe.Buffer, 0, $read.Result)
    # The worker's first words say whether the command is next.
    if (-not $job.Status.reached -and $text -cmatch "$($job.Sentinel)([a-z-]+)\n") {
        $job.Status.reached, $text = $Matches[1], $text.Replace($Matches[0], '')
        if ($job.Status.reached -eq 'command') {
            $job.Began = $true
            if ($job.Timeout -and -not $job.Deadline) { Set-Deadline $job $job.Timeout 'start' }
        }
    }
    Add-Output $job.Outputs[$pipe.Index] $text
    if ($text) { $job.Latest = $pipe.Index }
    if ($job.Hashes) { $null = $job.Hashes[$pipe.Index].TransformBlock($latin1.GetBytes($text), 0, $text.Length, $null, 0) }
    $pipe.Read = $pipe.Stream.ReadAsync($pipe.Buffer, 0, 65536)
}

# A process that the command left behind may hold the pipes open, and may go on writing.
function Complete-Command($job, $state) {
    if ($job.Status.state -eq $state) { return }
    $job.Status.state, $job.Status.exit = $state, $job.Worker.ExitCode
    if ($job.Status.killed_by) { $job.Status.exit = $null }
    if ($state -eq 'ended') {
        $job.Checksums = @(foreach ($hash in $job.Hashes) {
            $null = $hash.TransformFinalBlock([byte[]]::new(0), 0, 0)
            [BitConverter]::ToUInt32($hash.Hash, 0)
        })
        $job.Hashes = $null
    }
    if ($job.Listed) { Save-Job $job }
    if (-not $spare -and -not $channel.Closed) { $script:startSpare = $true }
}

# Returns the tasks to wait for.
function Step-Command($job) {
    if ($job.Status.state -eq 'ended') { return }
    $now, $exited = $clock.ElapsedMilliseconds, $job.Worker.HasExited
    if ($job.Feed -and $job.Feed.IsCompleted) {
        $job.Feed = $null
        try { $job.Worker.StandardInput.BaseStream.Close() } catch {}
    }
    if ($job.Feed) { $job.Feed }
    if ($job.Deadline -and (Get-Uptime) -ge $job.Deadline) { Stop-Command $job timeout }
    $heldUp = $false
    foreach ($pipe in $job.Pipes) {
        if ($job.Sent -and $job.Outputs[$pipe.Index].Size - $job.Sent[$pipe.Index] -gt 4MB) { $heldUp = $true; continue }
        if ($pipe.Read.IsCompleted) { Receive-Output $job $pipe }
        if ($pipe.Read) { $pipe.Read }
    }
    $open = $job.Pipes[0].Read -or $job.Pipes[1].Read
    if ($exited -and (-not $job.Exited -or $heldUp)) { $job.Exited = $now }
    $late = $exited -and $now -gt $job.Exited + 300
    if ($exited -and (-not $open -or ($late -and $job.Status.killed_by))) { Complete-Command $job ended }
    elseif ($late) { Complete-Command $job lingering }
    elseif (-not $open) { [Threading.Tasks.Task]::Delay(2) }
}

# Over the total, the oldest go first.
function Remove-Expired {
    $room = $keptInAll
    foreach ($job in @($jobs.Values | Where-Object { $_.Expires } | Sort-Object { -$_.Expires })) {
        foreach ($output in $job.Outputs) { $room -= $output.Head.Length + $output.Tail.Length }
        if ($room -lt 0 -or $job.Expires -lt $clock.ElapsedMilliseconds) { $jobs.Remove($job.Id) }
    }
}
